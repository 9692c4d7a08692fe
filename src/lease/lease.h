/*
 * One lease, from the request to the release.
 *
 * Nothing here prints, or blocks for longer than a driver takes to answer. A caller that is told to wait
 * polls lease_wake_fd() until lease_wake_at(), along with whatever else it listens to, and then tries again.
 *
 * These always hold:
 *
 * 1. The locks are the lease. A share is a range of locked bytes in the ledger, so the kernel refuses to
 *    overbook, and frees the share when its last holder dies. Records only describe.
 * 2. A record counts only while its row is locked. Whoever finds it unlocked removes it. Each record has a
 *    checksum, and a lease's keeper puts a damaged or deleted one back.
 * 3. A lease gets all of its devices or none, during one update of the ledger. No driver is asked during an
 *    update.
 * 4. A request keeps its filter, and names devices by key. It is put to each new inventory, so an index never
 *    outlives the inventory that it came from.
 * 5. A grant rests on a recent reading, both of outside use and of the devices' numbering.
 * 6. A reading that lacked a library erases nothing that a complete one found.
 * 7. Only a waiter that can start by waiting holds up others. One that is impossible, blocked by outside use
 *    or a drain, at its user's limit, or a second late for its look, counts on no device.
 */
#pragma once

#include "base/process.h"
#include "lease/context.h"
#include "lease/progress.h"

/* How long a request that can no longer be met is given, since a card is often back soon after a reset. */
#define IMPOSSIBLE_PATIENCE (30 * SECOND)

struct lease;

#define SCOPED_LEASE SCOPED(lease_free_pointee) struct lease *

enum lease_flags {
	LEASE_MAY_PASS = 1 << 0,   /* the waiters that need another lease of this program; not for sweeps */
	LEASE_NO_KEEPER = 1 << 1,  /* it is for this process's own use, so `allot cancel` cannot end it */
	LEASE_FOR_PARENT = 1 << 2, /* the launcher is this process's parent, which has other jobs too */
	LEASE_FIXED_INVENTORY = 1 << 3, /* the caller points into the inventory, so it is never replaced */
	LEASE_RESHAPES = 1 << 4,   /* for repartitioning all of a fixed inventory, which may be made up */
	LEASE_FOR_SWEEP = 1 << 5,  /* of no devices: it shows a sweep in `allot ps`, and gives it an id */
	LEASE_IS_PATIENT = 1 << 6, /* it waits for a machine that cannot meet it, however long that lasts */
	LEASE_WAS_PAUSED =
		1 << 10, /* it gets the devices that were kept for its user's later requests meanwhile */
	LEASE_HAS_LIMITS = 1 << 12, /* only with LEASE_NO_KEEPER; see library_keeper.h */
	LEASE_IS_VIEW = 1 << 13,    /* see lease_view */
};

enum lease_progress {
	LEASE_FAILED = -1,
	LEASE_GRANTED,
	LEASE_WAITING,
	LEASE_STALLED, /* behind a process that is updating the ledger, which the error names; try again */
};

/* Only `command` is required. `allot ps` shows it and the name to every user. */
struct lease_spec {
	const char *command;
	const char *name;
	unsigned flags;
	nanos grace;    /* between TERM and KILL, for whoever ends its job */
	uint32_t sweep; /* whose task it is */
	uint32_t task;
	/* For a job that has had an id, and a place among its user's requests, since before this lease. */
	uint32_t id;
	nanos arrived_at;
	/*
	 * A waiter reads the machine every few seconds, and the driver may hang. lease_try gives up such a
	 * routine reading as soon as this function says that the caller has something better to do.
	 */
	bool (*is_interrupted)(const void *data);
	const void *data;
};

/* Queues nothing yet. The request and the spec's strings must outlive the lease. NULL on failure. */
struct lease *lease_new(struct context *context, const struct request *request, struct lease_spec spec,
			struct error *error);

/* Call this after a change to the request too. A waiter keeps its place, and its next look tells others. */
void lease_change(struct lease *lease, const char *name, nanos grace);

/* Ends the lease or leaves the queue, for every process that has a copy, and wakes whoever is next. */
void lease_release(struct lease *lease);
/* Closes this process's copy. The lease lasts as long as any other copy does. */
void lease_close(struct lease *lease);
/* Closes it, and frees it. These three take NULL. */
void lease_free(struct lease *lease);

static inline void lease_free_pointee(struct lease **lease)
{
	lease_free(*lease);
}

/* Waiting. */

/* Joins the queue, and takes the devices if its turn has come. It may replace the context's inventory. */
enum lease_progress lease_try(struct lease *lease, struct error *error);
/*
 * In place of that: how long it would wait, by the context's copy of the ledger, and with no trace in the
 * state. It is 0 for no wait, and FOREVER where there is no guess.
 */
nanos lease_guess_wait(struct lease *lease);
/* Whether lease_try has anything to do. It is cheap, so a waiter asks this each time it wakes. */
bool lease_is_due(struct lease *lease);
nanos lease_wake_at(const struct lease *lease);
int lease_wake_fd(const struct lease *lease); /* or -1 */
/* Why the machine, as it is now, cannot meet the request; or NULL. lease_try fails if that lasts. */
const char *lease_obstacle(const struct lease *lease);
/* The `arrived_at` that would give another lease this one's place, which `allot bump` may have moved. */
nanos lease_arrival(const struct lease *lease);
/* Right after lease_try: what the lease waits for, who has that, and how many are ahead. */
void lease_describe_wait(struct text *out, const struct lease *lease);

/* Holding. */

uint32_t lease_id(const struct lease *lease);
/* By their indices in the context's inventory. */
const struct bitset *lease_devices(const struct lease *lease);
/*
 * Right after the grant: the CPUs that it has booked. If it has none, those of `wanted` that no other lease
 * has booked, within the enclosing lease's.
 */
struct bitset lease_cpus(const struct lease *lease, struct bitset wanted);
/* At any time: the CPUs that the machine's leases have booked. */
struct bitset lease_others_cpus(const struct lease *lease);

struct other_jobs {
	unsigned count;
	uint64_t most_ram; /* that one of them uses */
};

/* At any time: the other jobs that run on the machine, or in the lease that this one is inside. */
struct other_jobs lease_other_jobs(const struct lease *lease);
/* Whether a request was refused for its CPUs or RAM, and so not for its devices. */
bool host_was_refused(const struct error *error);
/* In bytes; or 0. */
uint64_t lease_booked_ram(const struct lease *lease);
/* The descriptors that are the lease. Whoever inherits them holds it too. Returns their count. */
size_t lease_lock_fds(const struct lease *lease, const int **fds);

/* The variables that a job gets. */
int lease_environment(const struct lease *lease, enum id_style ids, struct env_changes *env,
		      struct error *error);
/*
 * Sets ALLOT_PORT to a TCP port that is free now and that no other lease has, and returns it; or 0. A task
 * also gets it as MASTER_PORT and PET_MASTER_PORT, unless the user set those. Any other job may be a part of
 * a multi-node job, which needs their defaults.
 */
uint16_t lease_assign_port(struct lease *lease, struct env_changes *env, bool is_task);

/* Records that this process is the keeper from now on, which process the job is, and when it must end. */
void lease_take_charge(struct lease *lease, pid_t job, nanos deadline);
void lease_move_deadline(struct lease *lease, nanos deadline);
/* Records which processes hold the lease, now that its command has ended. */
void lease_note_leftovers(struct lease *lease, const char *names);
/* Records that this process stands in for a launcher that has gone. */
void lease_replace_launcher(struct lease *lease);
/*
 * Makes sure that the ledger shows the lease, putting it back after damage, and keeps its history up to date.
 */
void lease_refresh(struct lease *lease);
/* How often a keeper does that: twice a second, or once among many leases while all is well. */
nanos lease_refresh_period(const struct lease *lease);

/*
 * For a preemptible lease, after lease_refresh: whether an ordinary request needs its devices. If so, it is
 * marked as leaving.
 */
bool lease_must_give_way(struct lease *lease);

void lease_note_progress(struct lease *lease, const struct sweep_progress *progress, bool is_paused);

/* Measuring. The figures come from a file that anyone can write, so they never suffice to end a job. */

/* What the monitor has found so far. This sees to it that there is a monitor. */
struct usage lease_usage(struct lease *lease);
/* The same, after a reading that begins now, if one can be had. */
struct usage lease_usage_now(struct lease *lease);
/* Reads the machine, and names one of the lease's devices that no longer works. False if all do. */
bool lease_describe_lost_device(struct text *out, struct lease *lease);
/* What the monitor found last. It costs one read. */
struct usage lease_last_usage(const struct lease *lease);
/*
 * The lease's use in a reading that the caller has made. Given the job's `processes`, the memory rests on
 * nothing that others can write, and nor does a utilization of 0. With NULL, the ledger tells whose they are.
 */
struct usage_sample lease_sample(const struct lease *lease, const struct inventory *reading,
				 const struct processes *processes);

/* For the history, once the job has ended. */
void lease_note_host_totals(struct lease *lease, nanos cpu_time, uint64_t peak);

/* The bytes that the lease has booked on the least of its devices, and that device's bookable memory. */
uint64_t lease_booked_memory(const struct lease *lease, const struct usage *usage);
uint64_t lease_device_memory(const struct lease *lease);

struct neighbours {
	bool was_there; /* another lease has shared one of its devices */
	bool overran;   /* and one that is there now has just outgrown what was guessed for it */
};

struct neighbours lease_neighbours(struct lease *lease);
