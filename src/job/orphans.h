/*
 * A job whose keeper and launcher were both killed: whatever was started under the lease and still has its
 * locks, and all that descends from that.
 */
#pragma once

#include "base/process.h"
#include "lease/ledger.h"

struct orphans {
	const struct ledger *ledger;
	uint32_t lease;
	struct processes known; /* remembered, because a parent's end loses the way to its children */
	nanos kill_at;
};

/* TERM the first time, and KILL once the grace period has passed. False if none was found. */
bool orphans_end(struct orphans *orphans);
bool orphans_remain(const struct orphans *orphans);
void orphans_free(struct orphans *orphans);
