/*
 * One lease, from the request to the release.
 *
 * Nothing here blocks for long or prints. A caller that is told to wait polls `bell` until lease_wake_at(),
 * along with whatever else it listens to, and then calls lease_try again.
 */
#pragma once

#include "lease/ledger.h"
#include "policy/request.h"

/* What all the leases of one process have in common. */
struct context {
	struct machine machine;
	struct inventory inventory;
	struct ledger ledger;
	nanos discovered_at;
	nanos discovery_time;
};

#define SCOPED_CONTEXT SCOPED(context_close) struct context
#define NO_CONTEXT ((struct context){ .machine.root_fd = -1, .ledger = { .fd = -1, .folder.fd = -1 } })

/* Opens the machine of that name; with NULL, the one that ALLOT_MACHINE names, or else the real one. */
int context_open(struct context *context, const char *name, struct error *error);
bool context_is_inside_lease(struct context *context);
/* Refuses to lease on a machine that only ALLOT_MACHINE simulates, where there are real devices. */
int context_check_simulation(struct context *context, struct error *error);
/* Discovers the devices of an opened machine. */
int context_discover(struct context *context, unsigned extras, struct error *error);
void context_close(struct context *context);

struct lease_order {
	const struct request *request;
	struct bitset candidates; /* what request_narrow left */
	const char *command;
	pid_t launcher;
	bool may_overtake; /* waiters that need another lease of this program; never so for a sweep */
	bool reshapes;     /* it is for repartitioning just these devices, which need not exist */
};

struct lease {
	struct context *context;
	struct lease_order order;
	struct lease_record record;
	int slot;
	uint64_t round; /* the ledger's, in case it is lost */

	int lock_fd;
	ino_t locked_inode;
	int *sysfs_locks;
	size_t sysfs_lock_count;
	struct bitset devices; /* those that it holds, by index */

	int wake_fd;
};

enum lease_progress {
	LEASE_FAILED = -1,
	LEASE_GRANTED,
	LEASE_WAITING,
	LEASE_STALLED, /* behind an updater, which the error names; try again */
};

/* The lease that ALLOT_LEASE names, if the ledger's copy has it as held; else NULL. */
const struct lease_record *lease_enclosing(const struct ledger *ledger);
/* Narrows the candidates to what can be had here, inside the enclosing lease if there is one, and counts. */
int lease_resolve(const struct context *context, const struct request *request, struct bitset *candidates,
		  unsigned *count, struct error *error);

struct lease lease_new(struct context *context, const struct lease_order *order);
/* Joins the queue, and takes the devices if its turn has come. The ledger's copy shows why not. */
enum lease_progress lease_try(struct lease *lease, struct error *error);
/* Whether lease_try has anything to do. Costs next to nothing, so a waiter asks this each time it wakes. */
bool lease_is_due(struct lease *lease);
nanos lease_wake_at(const struct lease *lease);

/* The variables that a job gets. */
int lease_environment(const struct lease *lease, enum id_style ids, struct env_changes *env,
		      struct error *error);
/* Makes sure that the ledger shows the lease as `ticket` has it. A keeper calls this twice a second. */
void lease_refresh(struct lease *lease);
/* Ends the lease or leaves the queue, for every process that has a copy, and wakes whoever is next. */
void lease_release(struct lease *lease);
/* Closes this process's copy. The lease lasts as long as any other does. */
void lease_close(struct lease *lease);

/* Ids are eight hex digits. 0 if the text is not one. */
uint32_t lease_parse_id(const char *text);
#define LEASE_ID "%08x"
