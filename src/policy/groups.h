/*
 * For vendors whose devices go to a job only in groups: fixed ones, as a TPU's chips do, or any run of
 * adjacent numbers, as a section of the configuration may declare. Pure.
 */
#pragma once

#include "device/vendor.h"

/* All that groups depend on, which the ledger has too. */
struct group_member {
	size_t vendor;
	unsigned number; /* 0 where its vendor has no groups */
};

bool vendor_has_groups(size_t vendor);
struct group_member group_member_of(const struct device *device);
/* Of devices that have fixed groups, those that go together have the same. Other devices all have -1. */
int group_of_device(const struct device *device, unsigned count);

/* Sets have positions in `all`, and `at` looks one up. */
struct group_members {
	struct group_member (*at)(const void *all, int position);
	const void *all;
};

/* The group of `count` whose lowest number is that of `first`. It is empty unless the set has all of it. */
struct bitset group_from(int first, unsigned count, const struct bitset *set, struct group_members members);
/* Removes the devices that have groups, but none that is wholly in the set. */
void keep_whole_groups(struct bitset *set, unsigned count, struct group_members members);
