/* One look at the ledger: the waiter joins the queue, posts its reading, and goes if its turn has come. */
#pragma once

#include "lease/private.h"

/* Waiters down to this depth in the queue ask the driver for themselves. */
#define FRONT_DEPTH 1

struct look {
	struct lease *lease;
	struct context *context;
	struct ledger *ledger;
	bool may_read; /* there is time for another reading, should this look need one */
	bool wants_reading;
	int made;             /* the index of the slice that has just been made for this lease; or -1 */
	bool wants_slice;     /* it holds a placement now, and the caller is to make the slice */
	struct error refusal; /* its code is 0 if the request can be met */
	struct schedule schedule;
};

/* It asks no driver, since the ledger is locked meanwhile. It sets `wants_reading` instead. */
enum lease_progress look_once(struct look *look, struct error *error);

/* During the update: works out the lease's candidates, posts its readings, and puts its record. */
int look_join(struct look *look, struct error *error);
/* Looks for locks on the device that no record explains, so that the queue can allow for them. */
void look_check_foreign_share(const struct look *look, const struct device *device);
