/* Dealing a node's devices and CPUs to its ranks. Pure, so ranks that never talk still agree. */
#pragma once

#include "device/inventory.h"

struct rank_layout {
	const struct device **devices; /* in the order in which they are dealt */
	size_t count;
	size_t ranks;
	bool round_robin; /* one each, round and round, in place of blocks */
};

/* Devices that lie side by side in the deck. */
struct device_range {
	size_t first;
	size_t count;
};

/* Puts the devices in the order of their CPUs, which is the order in which launchers place ranks. */
void rank_layout_sort(struct rank_layout *layout);
struct device_range rank_layout_devices(const struct rank_layout *layout, size_t rank);
struct bitset rank_layout_cpus_near(const struct rank_layout *layout, struct device_range range);

/* A set of CPUs, and how to learn which of them are threads of one core. */
struct cores {
	struct bitset cpus;
	struct bitset (*threads_of)(const void *data, int cpu);
	const void *data;
};

/* The rank's part of the cores that are near its devices. Ranks have none in common while there are enough.
 */
struct bitset rank_layout_cpus(const struct rank_layout *layout, size_t rank, const struct cores *cores);
