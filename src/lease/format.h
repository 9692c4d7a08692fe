/*
 * The ledger on disk, version 1: a header, a table of cards and a table of tickets, in the machine's own byte
 * order. Each record starts with a checksum of its rest. A change to anything here needs a new version.
 *
 * Records only describe. The truth is in locks on the same file, at offsets that have nothing to do with its
 * contents, so no damage to the records can book a device twice:
 *
 *   [0, pid + 1)                the updater; the length tells who it is
 *   LOCKS_OF_SLOTS + slot       that slot's ticket is alive
 *   LOCKS_OF_PORTS + port       a job has been given that TCP port
 *   WHOLE bytes for each card   a share is as many locked bytes
 */
#pragma once

#include "base/bitset.h"
#include "base/clock.h"

#define LEDGER_MAGIC "allot-state "
#define LEDGER_VERSION "1"

#define MAX_CARDS 4096
#define MAX_LEASES 4096

#define CARDS_OFFSET 128
#define LEASES_OFFSET (1 << 20)

#define LOCKS_OF_SLOTS (INT64_C(1) << 24)
#define LOCKS_OF_PORTS (INT64_C(1) << 25)
#define CARD_SPAN_BITS 30

struct ledger_header {
	char magic[32]; /* LEDGER_MAGIC LEDGER_VERSION "\n", and zeros */
	uint64_t checksum;
	uint64_t round;
	uint32_t card_count;
	uint32_t lease_count; /* one past the last slot in use */
	nanos reviewed_at[8]; /* the machine's queue, and then those inside leases, which share places */
};

enum card_flags {
	CARD_INTEGRATED = 1 << 0,
	CARD_FAILED = 1 << 1, /* at the last reading it could not be used */
	CARD_INDIVISIBLE = 1 << 2,
	CARD_HOST_USE =
		1 << 3, /* `outside` is what the host takes of unified memory, and does not make it busy */
	CARD_RESHAPED = 1 << 4, /* by MIG, so no reading from before `released_at` counts */
	CARD_GONE = 1 << 5,     /* at the last reading it had been repartitioned away */
};

/* A device that somebody has asked for, and the last reading of it. Times are the monotonic clock's. */
struct card {
	uint64_t checksum;
	uint64_t key;     /* from its PCI address and partition, else from its id */
	uint64_t board;   /* the same for all partitions of one card */
	uint64_t memory;  /* its total in bytes, or UNKNOWN */
	uint64_t outside; /* the share that outside processes take; 0 unless they make it busy, but see
			     CARD_HOST_USE */
	uint64_t foreign; /* the share that is locked although no ticket says so */
	nanos read_at;
	nanos released_at;
	nanos doubted_at; /* when the loss of an earlier ledger was suspected */
	uint16_t vendor;
	uint16_t runtime_index; /* where its vendor has groups; else 0 */
	uint32_t flags;
	char id[96];
};

enum ticket_state {
	RECORD_NONE,
	RECORD_WAITING,
	RECORD_HELD,
};

enum ticket_flags {
	RECORD_IGNORES_BUSY = 1 << 0,
	RECORD_READING = 1 << 1,   /* it is asking the driver, and cannot look before it is due */
	RECORD_MUST_READ = 1 << 2, /* its turn has come, and the readings of its cards are too old */
	RECORD_RESHAPES = 1 << 3,  /* its holder is repartitioning the cards, and runs nothing on them */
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
	uint64_t memory; /* bytes on each card, which then stand for the share; or 0 */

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

	struct bitset cards; /* its candidates while it waits, and then what it holds */
};

_Static_assert(sizeof(struct ledger_header) == 120, "the format is fixed");
_Static_assert(sizeof(struct card) == 176, "the format is fixed");
_Static_assert(sizeof(struct lease_record) == 768, "the format is fixed");
_Static_assert(CARDS_OFFSET + MAX_CARDS * sizeof(struct card) <= LEASES_OFFSET, "the tables overlap");
