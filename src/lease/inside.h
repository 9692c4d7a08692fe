/*
 * Working inside a lease from outside its job, as `--in` does. Such a request gets an inner lease. That
 * divides the outer one, or else joins it: it then has all of the devices, and books nothing.
 *
 * Jobs in a reservation take leases of their own. One that asks for nothing takes all of its cards, at once
 * even if its owner's other jobs have parts of them. It is then on top of those: it is charged only for the
 * rest, and gets their locks as they end. Later jobs are inside that lease, as its peers: they keep it alive,
 * and neither its limits nor its end touch them.
 */
#pragma once

#include "lease/lease.h"

/* This user's reservation or held lease with that id, start of an id, or name. 0 on failure. */
uint32_t context_find_own_lease(struct context *context, const char *word, struct error *error);
/*
 * Before the rules and the devices are read: puts the context's requests inside that lease, whatever
 * ALLOT_LEASE and the masks say. Returns a descriptor, and the lease's keeper stays while that is open.
 */
int context_enter_lease(struct context *context, uint32_t id, struct error *error);
/* A part of that: the context's readings heed no CUDA_VISIBLE_DEVICES or its like. */
int context_drop_masks(struct context *context, struct error *error);
/* The reservation or the lease that was entered, or 0. */
uint32_t context_entered_reservation(const struct context *context);
uint32_t context_entered_lease(const struct context *context);
/* After that: a request that asks for nothing joins the lease. A task's takes one of its devices instead. */
void context_fit_request(const struct context *context, struct request *request, bool is_task);

/* After lease_try: whether the lease that was entered has been gone for longer than damage would explain. */
bool lease_outer_has_ended(const struct lease *lease);

/* A description of a lease that another process holds. It has no locks, and is never put back. */
struct lease *lease_view(struct context *context, uint32_t id, struct error *error);
/* Follows the lease to its present row. False if the state does not show it. */
bool lease_view_again(struct lease *lease);

/* Whether the kernel shows that the process, or its ancestor, was started with that lease's ALLOT_LEASE. */
bool process_inherits_lease(pid_t pid, uint32_t id);

/* For the keeper of an outer lease. */

/* False while something is inside the lease. Once it has been true, nothing can enter. */
bool lease_seal(const struct lease *lease);
/*
 * Adds the ids of this user's leases that are to end with it. Returns whether it has peers, and otherwise
 * lets no more requests in. `is_vacant` says that no process of its own is left.
 */
bool lease_shut(struct lease *lease, struct key_set *inner, bool is_vacant);
/* Adds "dev (1a2b3c4d)" for each lease or request that is inside. */
void lease_describe_inner(struct text *out, const struct lease *lease);

struct greediest {
	bool is_over_booking; /* the outer lease, with all that is inside it */
	uint32_t id;          /* or 0 */
	int64_t excess;       /* in bytes, and negative if it is within its own booking */
};

/* Of the leases that have entered it and use a device where it is over, the one furthest past its booking. */
struct greediest lease_find_greediest(const struct lease *lease, const struct inventory *reading);
/* Records when the lease will be ended unless it is used; or 0. */
void lease_note_idle_deadline(struct lease *lease, nanos deadline);

/* For the keeper of an inner lease. Anyone can write these, so they serve only to tell the user. */

struct outer_limits {
	uint32_t id; /* 0 if there is no outer lease */
	nanos deadline;
	nanos idle_deadline; /* either may be FOREVER */
	bool goes_on;        /* it is not being ended, and is no lease on a whole reservation */
};

struct outer_limits lease_outer_limits(const struct lease *lease);
