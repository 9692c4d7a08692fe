/*
 * Whose turn it is. Pure.
 *
 * Waiters are judged in order. Each either goes, or counts on exactly as many devices as it needs, and what
 * it takes or counts on is promised to it before the next is judged. So a large request cannot be starved,
 * and later ones may still have the rest. What idles for a waiter may be lent to a job that will not delay
 * it.
 */
#pragma once

#include "policy/request.h"

/* Amounts are shares. */
struct queue_device {
	uint64_t capacity; /* WHOLE, or what the enclosing lease has */
	uint64_t booked;   /* for each lease, the larger of its booking and its use */
	uint64_t excess;   /* of that, what they use above their bookings */
	uint64_t promised;
	uint64_t barred;   /* not to be had whatever the request: held under another ledger, or failed */
	uint64_t outside;  /* what outside processes take; 0 unless they make the device busy */
	uint64_t host_use; /* what the host takes of unified memory, on a device that is not busy */
	uint64_t memory;   /* its total in bytes, or UNKNOWN */
	uint8_t vendor;
	uint16_t runtime_index; /* where its vendor has groups */
	bool integrated;
	bool indivisible;

	/* Lending. A time is FOREVER where it is not known. */
	uint64_t starting; /* of what is promised, the part for waiters that can start now */
	nanos free_by;     /* when its leases, and then the waiters that count on it, will all have ended */
	nanos needed_at; /* when the first waiter that counts on it can start; 0 if that may be any moment */
	uint64_t yielding;    /* of what is booked, the part of preemptible jobs */
	nanos yielding_since; /* when the oldest of those started, of those that are not leaving already */
	uint64_t richest;     /* the most that any of its users holds in all */

	/* Jobs of `-m auto` each count as a whole device above. Only their owner's next one sees further. */
	struct {
		uint64_t owner; /* or 0 if the device has no such jobs */
		uint64_t room;
		bool takes_more;
		unsigned jobs;
	} packed;
};

struct queue_waiter {
	const struct bitset *candidates;
	unsigned count;
	uint64_t share;
	uint64_t memory;
	bool ignore_busy;
	uint64_t packing_owner; /* for `-m auto`; else 0 */
	uint64_t guess;         /* the bytes that it would book beside its like */
	bool is_preemptible;
	nanos duration; /* the longest that it will hold its devices; or 0 if it has no limit */
	/* The schedule sets these for each judgement. */
	nanos ends_by;  /* if it started now; or 0 */
	bool displaces; /* the room of preemptible jobs counts as free */
	uint64_t user_holds;
};

enum verdict {
	VERDICT_GO,
	VERDICT_WAIT,    /* for leases to end */
	VERDICT_BLOCKED, /* by something that is not a lease; it holds up nobody */
	VERDICT_LIMITED, /* by what its user may hold; it holds up nobody */
	VERDICT_ASLEEP,  /* it missed its turn, and is passed over until it looks again */
};

struct judgement {
	enum verdict verdict;
	struct bitset free;      /* the candidates that have room for it now */
	struct bitset counts_on; /* as many as it needs, free ones first; none if it is blocked */
};

void queue_judge(struct judgement *judgement, const struct queue_device *devices,
		 const struct queue_waiter *waiter);
void queue_promise(struct queue_device *devices, const struct queue_waiter *waiter,
		   const struct bitset *counts_on);
/* The share of the device that the request takes. More than WHOLE if it does not fit on it. */
uint64_t queue_share(const struct queue_device *device, const struct queue_waiter *waiter);

/* What is neither booked nor promised. Negative when more is promised than is free. */
int64_t queue_room(const struct queue_device *device);
/* What the waiter would leave of the device. Negative if it does not fit now. */
int64_t queue_room_to_spare(const struct queue_device *device, const struct queue_waiter *waiter);
/*
 * Whether the ending of all other leases would not do for the waiter, if these shares of the devices stayed.
 */
bool queue_needs(const struct queue_device *devices, const struct queue_waiter *waiter, const uint64_t *held);

/*
 * Older versions of allot order the queue by these turns, and so does this one while any of their waiters is
 * in it. Users take turns in rounds. A waiter's turn never moves back, so only so many can ever get ahead of
 * it; equal turns go in order of arrival.
 */
struct standing {
	uint64_t round;     /* the round being served */
	uint64_t last_turn; /* the user's latest, among its waiters for the same devices; or 0 */
	bool holding;       /* the user holds one of those devices now */
};

/* For a waiter that is to hold up nobody. */
#define LAST_TURN (UINT64_C(1) << 62)

uint64_t queue_turn(struct standing standing);
/* The round being served after a waiter with this turn took a device that another one wanted. */
uint64_t queue_advance(uint64_t round, uint64_t turn);
