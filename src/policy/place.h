/* Chooses which of the free devices a job gets. Pure. */
#pragma once

#include "policy/request.h"

/* A device that has room for the job. */
struct candidate {
	size_t device;    /* its index */
	uint64_t booked;  /* the share that other jobs have */
	uint64_t outside; /* the share that outside processes take; 0 unless they make it busy */
	bool is_required; /* the job must have it */
};

/*
 * The best `count` devices of one vendor, and of one group or adjacent if it needs that. In order of weight:
 * those required; idle before busy, and the emptiest of the busy; discrete before integrated; one model;
 * shared cards before whole ones, or with PACKING_SPREAD the emptiest; the most memory on unshared cards; of
 * declared devices, the smallest aligned block of numbers; the best weakest link; the best links in all; the
 * fullest shared cards; and the highest indices, because people who bypass allot land on 0.
 *
 * The search is exact up to some ten thousand combinations and greedy beyond. The candidates come in
 * ascending order. The result is empty if no vendor has enough.
 */
struct bitset place(const struct inventory *inventory, const struct candidate *candidates,
		    size_t candidate_count, unsigned count, enum packing packing);

/* A higher score is better. A better kind of link beats any width of a worse kind. */
static inline int link_score(struct link link)
{
	return link.kind * 256 + link.width;
}
