/* What a lease with no keeper must find out for itself. None of it waits for the ledger or writes to it. */
#pragma once

#include "lease/lease.h"
#include "policy/usage.h"

/* Before lease_try: how many such leases could be held at once, if there were no others. */
size_t lease_capacity(const struct lease *lease);

/*
 * After lease_try: whether the wait can end only if a process that is waiting gives up a lease, and this
 * process is one of those. If so, their leases are named.
 */
bool lease_describe_deadlock(struct text *out, const struct lease *lease);

/* The rest is for a lease that is held. */

/* Keeps the state folder the same wherever the process goes. Free the result, or NULL, after the lease. */
char *lease_anchor_state_folder(struct lease *lease);
/* Whether the ledger still shows the lease. It opens nothing, and reads no variable. */
bool lease_is_recorded(const struct lease *lease);
/* Whether a waiter that cannot start yet could use one of its devices. */
bool lease_is_wanted(const struct lease *lease);
/* The lease's memory and utilization in that reading. Both are UNKNOWN unless the driver tells. */
struct usage_sample lease_sample(const struct lease *lease, const struct inventory *reading);
