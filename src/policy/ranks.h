/* Divides a node's devices and CPUs among its ranks. It is pure, so the ranks agree without communicating. */
#pragma once

#include "device/inventory.h"

struct rank_layout {
	const struct device **devices; /* in the order in which they are assigned */
	size_t count;
	size_t ranks;
	bool round_robin; /* assign one device to each rank in turn, instead of blocks */
};

/* Consecutive devices of a layout. */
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

/* The rank's share of the cores near its devices. Ranks share a core only if there are too few. */
struct bitset rank_layout_cpus(const struct rank_layout *layout, size_t rank, const struct cores *cores);
