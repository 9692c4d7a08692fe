/* For vendors whose devices go to a job only in fixed groups, as a TPU's chips do. Pure. */
#pragma once

#include "device/vendor.h"

#define NO_GROUP (-1)  /* no job may have so many of this vendor's devices */
#define ANY_GROUP (-2) /* the device goes with any other of its vendor */

/* A number that the members of one group of `count` share with no other device, or one of those two. */
int group_at(size_t vendor, unsigned runtime_index, unsigned count);
int group_of_device(const struct device *device, unsigned count);

/* Drops the members whose group is not all in the set. `group_of` looks a member up in `all`. */
void keep_whole_groups(struct bitset *set, unsigned count,
		       int (*group_of)(const void *all, int member, unsigned count), const void *all);
