/* The one file in which a machine's leases and waiters are recorded, and how it is read and updated. */
#pragma once

#include <signal.h>

#include "lease/state/folder.h"
#include "lease/state/format.h"
#include "machine/machine.h"

struct ledger {
	struct folder folder;
	char name[48];
	int fd;
	int details_fd; /* or -1; see details.h */
	dev_t device;
	ino_t inode;
	bool read_only;

	/* A copy of the records, as of the last ledger_read or ledger_begin. */
	struct ledger_header header;
	struct device_record *devices;
	struct lease_record *leases;

	bool updating;
	int write_error;     /* the errno of the update's first failed write */
	bool hit_size_limit; /* so the kernel has raised SIGXFSZ */
	struct bitset to_wake;
	sigset_t earlier_mask;
};

#define FOR_EACH_LEASE(each, ledger)                                                                         \
	for (struct lease_record *each = (ledger)->leases;                                                   \
	     (each) && (each) < (ledger)->leases + (ledger)->header.lease_count; (each)++)                   \
		if ((each)->state != RECORD_NONE)

/* Opens nothing yet. A simulated machine has a ledger of its own. */
struct ledger ledger_for(const struct machine *machine);
/* Closes and frees all; it can be used again. A forked child must do this to get locks of its own. */
void ledger_close(struct ledger *ledger);
/* The same, but the folder stays open, and so stays spared by systemd's cleaner. */
void ledger_close_file(struct ledger *ledger);
/* Frees the copy, which is large when the queue is long. */
void ledger_forget(struct ledger *ledger);

/* Takes a copy, without making, changing or waiting for anything. No ledger reads as an empty one. */
int ledger_read(struct ledger *ledger, struct error *error);
/* Reads one lease's record from the disk. False after damage, or if the file is no longer the ledger. */
bool ledger_peek(const struct ledger *ledger, int slot, struct ledger_header *header,
		 struct lease_record *record);

/*
 * An update. Between these two calls catchable signals are blocked and everyone else waits, so there must be
 * no driver call and no write to a terminal. ledger_begin repairs whatever is damaged; it fails with
 * ERROR_BUSY, naming the updater, if it is kept waiting past the deadline.
 */
int ledger_begin(struct ledger *ledger, nanos deadline, struct error *error);
int ledger_end(struct ledger *ledger, struct error *error);

/* These change the copy and, during an update, the file. ledger_end reports a failure. */
void ledger_put_header(struct ledger *ledger);
void ledger_put_device(struct ledger *ledger, int index);
void ledger_put_lease(struct ledger *ledger, int slot, const struct lease_record *record);
void ledger_drop_lease(struct ledger *ledger, int slot);
/* Returns the index, or -1. Pointers into the tables are void after this and after ledger_put_lease. */
int ledger_add_device(struct ledger *ledger, const struct device_record *device);
/* The slot's waiter is woken when the update has ended. */
void ledger_wake(struct ledger *ledger, int slot);

int ledger_find_device(const struct ledger *ledger, uint64_t key);
struct lease_record *ledger_find_lease(const struct ledger *ledger, uint32_t id);
/* Opens the FIFO through which the waiter in that slot is woken. */
int ledger_open_wake_fd(const struct ledger *ledger, int slot);
/* The file opened once more, to carry one lease's locks. */
int ledger_open_for_locks(const struct ledger *ledger);

static inline int ledger_slot(const struct ledger *ledger, const struct lease_record *record)
{
	return (int)(record - ledger->leases);
}
