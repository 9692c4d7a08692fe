/* For vendors whose devices go to a job only in fixed groups, as a TPU's chips do. Pure. */
#pragma once

#include "device/vendor.h"

#define NO_GROUP (-1)  /* no job may have so many of this vendor's devices */
#define ANY_GROUP (-2) /* the device goes with any other of its vendor */

/*
 * The group of `count` devices that a device is in, as a number that is unique across vendors; or NO_GROUP or
 * ANY_GROUP.
 */
int group_at(size_t vendor, unsigned runtime_index, unsigned count);
int group_of_device(const struct device *device, unsigned count);

/* Removes the members whose group is not wholly in the set. `group_of` looks a member up in `all`. */
void keep_whole_groups(struct bitset *set, unsigned count,
		       int (*group_of)(const void *all, int member, unsigned count), const void *all);
