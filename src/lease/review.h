/* The ledger's records put to the queue's rules: who is alive, whose turn it is, and who must be woken. */
#pragma once

#include "lease/ledger.h"
#include "policy/queue.h"

#define CLAIM_TIME SECOND        /* a waiter that is this late is passed over */
#define LONGEST_NAP (4 * SECOND) /* every waiter rereads its own ticket this often */
#define DOUBT_TIME (2 * SECOND)  /* keepers put their leases back within this */

struct outcome {
	enum verdict verdict;
	unsigned depth; /* how many wait ahead of it for the least wanted of its cards */
};

/* One scope: the machine itself (0), or the inside of the lease with that id. */
struct review {
	uint32_t scope;
	struct queue_device *cards;  /* as in the ledger's table */
	int *idle_for;               /* for each card, the slot of the waiter that it is kept for, or -1 */
	struct outcome *outcomes;    /* for each slot that holds a waiter of this scope */
	struct lease_record **order; /* those waiters, first to last */
	size_t waiter_count;
	struct bitset free; /* what the waiter asked about could take now */
};

#define SCOPED_REVIEW SCOPED(review_free) struct review

/* Drops the leases whose locks are gone. Waiters are many, and are checked only if that is asked for. */
void review_drop_dead(struct ledger *ledger, bool waiters_too);
/* Ends a held ticket, unless leases inside it live on. */
void review_end_lease(struct ledger *ledger, struct lease_record *record);

/* `asked` is the slot for which `free` is filled in, or -1. False if memory ran out. */
bool review_scope(struct review *review, struct ledger *ledger, uint32_t scope, int asked);
void review_free(struct review *review);
/* Rings those whose turn has come, and brings forward the next look of those who have moved up. */
void review_wake(const struct review *review, struct ledger *ledger, int own_slot);
/* Both of the above. */
void review_and_wake(struct ledger *ledger, uint32_t scope);
/* Only those near the front look often: together, any number of waiters look under ten times a second. */
nanos review_period(unsigned depth);
/* Whether those at the front have ceased to look, being stopped or dead. Then those behind them must. */
bool review_is_overdue(const struct ledger_header *header, uint32_t scope);

/* Whether leases of a lost ledger may yet be put back on it. */
bool card_is_doubted(const struct card *card, nanos now);
/* Negative if waiter a is ahead of b. */
int ticket_order(const struct lease_record *a, const struct lease_record *b);
uint64_t ticket_share_of(const struct lease_record *record, const struct card *card);
/* The share of a card that the leases of a scope hold. */
uint64_t ledger_booked(const struct ledger *ledger, uint32_t scope, int card);
