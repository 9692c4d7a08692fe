/* Whether somebody who bypassed allot is using a device. Pure. */
#pragma once

#include "policy/request.h"

/* Unexplained memory past this makes a card busy. One that drives a display is allowed a desktop's worth. */
#define BUSY_THRESHOLD GIB
#define BUSY_THRESHOLD_WITH_DISPLAY (4 * GIB)

struct outside_use {
	bool busy;
	uint64_t unexplained; /* bytes that no listed process or booking explains; 0 up to the threshold */
	uint64_t share;       /* the share that cannot be booked; 0 unless the device is busy or unified */
};

/* `leased` holds the positions, in the device's list, of the processes that run under a lease on it. */
struct outside_use judge_outside_use(const struct device *device, const struct bitset *leased,
				     uint64_t booked);
