/*
 * For vendors whose devices go to a job only in groups: fixed ones, as a TPU's chips do, or any run of
 * adjacent numbers, as a section of the configuration may declare. Pure.
 */
#pragma once

#include "device/vendor.h"

/* All that groups depend on, which the ledger has too. */
struct group_member {
	uint16_t vendor;
	uint16_t number; /* 0 where its vendor has no groups */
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

/* A set's devices that have groups, sorted by vendor and number, so that each group is a range of items. */
struct grouped_devices {
	struct grouped_device {
		struct group_member member;
		uint16_t position;
	} items[BITSET_SIZE];
	size_t count;
};

void grouped_devices_sort(struct grouped_devices *sorted, const struct bitset *set,
			  struct group_members members);
/* The end of the group of `count` that starts at the item `first`, or `first` if the set lacks any of it. */
size_t group_end(const struct grouped_devices *sorted, size_t first, unsigned count);
/* Removes each device that goes only in a group, unless the set has the whole of one of its groups. */
void keep_whole_groups(struct bitset *set, unsigned count, struct group_members members);
