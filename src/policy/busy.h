/* Whether somebody who bypassed allot is using a device. Pure. */
#pragma once

#include "policy/request.h"

/*
 * Graphics and unexplained memory past this make a card busy. One that drives a display is allowed a
 * desktop's worth.
 */
#define BUSY_THRESHOLD GIB
#define BUSY_THRESHOLD_WITH_DISPLAY (4 * GIB)

/* Whose a device's processes are, by their positions in its list. The rest are outside processes. */
struct process_owners {
	struct bitset leased;   /* they run under a lease on this device */
	struct bitset untraced; /* their pids mean nothing here, so only their memory counts */
};

struct outside_use {
	bool busy;
	bool counts_graphics; /* processes that only draw have enough memory to make it busy */
	uint64_t unexplained; /* bytes that no listed process or booking explains; 0 up to the threshold */
	uint64_t share;       /* the share that cannot be booked; 0 unless the device is busy or unified */
};

struct outside_use judge_outside_use(const struct device *device, const struct process_owners *owners,
				     uint64_t booked);
/* Whether the process at that position is among those that make the device busy. */
bool is_outside_user(const struct device *device, size_t position, const struct process_owners *owners,
		     struct outside_use use);
