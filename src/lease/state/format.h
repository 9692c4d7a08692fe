/*
 * The ledger on disk, version 1: a header, a table of devices and a table of leases, in the machine's own
 * byte order. Each record starts with a checksum of its rest.
 *
 * Released versions of allot use this file at the same time as this one, and refuse any other version. So
 * nothing here may change, not even by a new flag. What is new goes into the details file (details.h).
 *
 * Records only describe. The truth is in locks on the same file, at offsets that have nothing to do with its
 * contents, so no damage to the records can book a device twice:
 *
 *   [0, pid + 1)                  the process that is updating the file; the length tells who it is
 *   LOCKS_OF_SLOTS + slot         the lease in that slot is alive
 *   LOCKS_OF_PORTS + port         a job has been given that TCP port
 *   WHOLE bytes for each device   a share is as many locked bytes; `-m auto` jobs lock them all together
 */
#pragma once

#include "base/bitset.h"
#include "base/clock.h"

#define LEDGER_MAGIC "allot-state "
#define LEDGER_VERSION "1"

#define MAX_DEVICE_RECORDS 4096
#define MAX_LEASES 4096
#define DEVICES_OFFSET 128
#define LEASES_OFFSET (1 << 20)

#define LOCKS_OF_SLOTS (INT64_C(1) << 24)
#define LOCKS_OF_PORTS (INT64_C(1) << 25)
#define DEVICE_SPAN_BITS 30

struct ledger_header {
	char magic[32]; /* LEDGER_MAGIC LEDGER_VERSION "\n", and zeros */
	uint64_t checksum;
	uint64_t round;
	uint32_t device_count;
	uint32_t lease_count; /* one past the last slot in use */
	/* When a queue was last judged: first the machine's, then those inside leases, which share places. */
	nanos scheduled_at[8];
};

enum device_flags {
	DEVICE_INTEGRATED = 1 << 0,
	DEVICE_FAILED = 1 << 1, /* at the last reading it could not be used */
	DEVICE_INDIVISIBLE = 1 << 2,
	DEVICE_HOST_USE = 1 << 3, /* not busy: `outside` is the host's use, or an excess (use.h) */
	DEVICE_RESHAPED = 1 << 4, /* by MIG, so no reading from before `released_at` counts */
	DEVICE_GONE = 1 << 5,     /* at the last reading it had been repartitioned away */
};

/* A device that somebody has asked for, and the last reading of it. Times are the monotonic clock's. */
struct device_record {
	uint64_t checksum;
	uint64_t key;     /* see device_key */
	uint64_t card;    /* the same for all partitions of one card */
	uint64_t memory;  /* the bytes that a whole share stands for, or UNKNOWN */
	uint64_t outside; /* the share that outside processes take; 0 unless it is busy or DEVICE_HOST_USE */
	uint64_t foreign; /* the share that is locked although no lease's record says so */
	nanos read_at;
	nanos released_at;
	nanos doubted_at; /* when the loss of an earlier ledger was suspected */
	uint16_t vendor;
	uint16_t runtime_index; /* where its vendor has groups; else 0 */
	uint32_t flags;
	char id[96];
};

enum record_state {
	RECORD_NONE,
	RECORD_WAITING,
	RECORD_HELD,
};

enum record_flags {
	RECORD_IGNORES_BUSY = 1 << 0,
	RECORD_READING = 1 << 1,   /* the waiter is asking the driver, and cannot look before it is due */
	RECORD_MUST_READ = 1 << 2, /* its turn has come, and the readings of its devices are too old */
	RECORD_RESHAPES = 1 << 3,  /* the holder is repartitioning the devices, and runs nothing on them */
};

/* A lease, or a request for one. */
struct lease_record {
	uint64_t checksum;
	uint32_t id;
	uint32_t parent; /* the lease that it divides, or 0 */
	uint16_t state;
	uint16_t flags;
	uint32_t count;
	uint64_t share;
	uint64_t memory; /* bytes on each device, which then stand for the share; or 0 */
	uint64_t turn;
	nanos arrived_at;
	nanos due_at; /* when the waiter is to look next */
	nanos since;  /* by the calendar: when it arrived, and then when it was granted */
	uint64_t pid_namespace;
	uint32_t uid;
	int32_t launcher;
	int32_t keeper; /* the ancestor of all the job's processes */
	int32_t job;
	int32_t holder; /* the keeper of other leases, under which this one is asked for; or 0 */
	char command[156];
	struct bitset
		devices; /* places in the table: its candidates while it waits, and then what it holds */
};

_Static_assert(sizeof(struct ledger_header) == 120, "the format is fixed");
_Static_assert(sizeof(struct device_record) == 176, "the format is fixed");
_Static_assert(sizeof(struct lease_record) == 768, "the format is fixed");
_Static_assert(DEVICES_OFFSET + MAX_DEVICE_RECORDS * sizeof(struct device_record) <= LEASES_OFFSET,
	       "the tables overlap");
