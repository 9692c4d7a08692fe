/* GPU time over a period, added up by user, by device and by day. */
#pragma once

#include "lease/context.h"

/* The key of the one row for the devices that are gone, once there are too many to tell apart. */
#define OTHER_DEVICES 0

/* Times are in seconds of one whole device. */
struct tally {
	uint64_t key; /* a uid, a device_key, or a day's start in seconds since 1970 */
	double gpu_seconds;
	double idle_seconds; /* of the leases whose idle time is known */
	bool knows_idle;     /* of any of them */
	uint64_t jobs;
	uint64_t held; /* the shares that a user holds now */
};

/* Sorted by key. A row may have no jobs. */
struct tallies {
	struct tally *rows;
	size_t count;
};

struct accounting {
	nanos since; /* by the calendar */
	nanos until;
	struct tally total;
	struct tallies users;
	struct tallies devices;
	struct tallies days; /* in the local time zone */
};

#define SCOPED_ACCOUNTING SCOPED(accounting_free) struct accounting

enum accounting_extent {
	UP_TO_NOW,
	/* Running leases count only as far as they are recorded, so these sums never fall. */
	AS_RECORDED,
};

/* The running leases are those of the context's copy of the ledger. */
int accounting_read(struct accounting *accounting, const struct context *context, nanos since,
		    enum accounting_extent extent, struct error *error);
void accounting_free(struct accounting *accounting);

/* The row with that key, which is added if need be. NULL if memory runs out. */
struct tally *tallies_enter(struct tallies *tallies, uint64_t key);
/* NULL if there is none. */
struct tally *tallies_find(const struct tallies *tallies, uint64_t key);

/* The id of the device with that key, or NULL if neither the inventory nor the ledger has it. */
const char *accounting_device_id(const struct context *context, uint64_t key);
