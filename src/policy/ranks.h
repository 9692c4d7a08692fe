/* Dealing a node's devices and CPUs to its ranks. Pure, so ranks that never talk still agree. */
#pragma once

#include "device/inventory.h"

struct deck {
	const struct device **devices; /* in the order in which they are dealt */
	size_t count;
	size_t ranks;
	bool in_turn; /* one each, round and round, in place of blocks */
};

/* Devices that lie side by side in the deck. */
struct hand {
	size_t first;
	size_t count;
};

/* Puts the devices in the order of their CPUs, which is the order in which launchers place ranks. */
void deck_sort(struct deck *deck);
struct hand deck_hand(const struct deck *deck, size_t rank);
struct bitset deck_cpus_near(const struct deck *deck, struct hand hand);

/* A set of CPUs, and how to learn which of them are threads of one core. */
struct cores {
	struct bitset cpus;
	struct bitset (*threads_of)(const void *context, int cpu);
	const void *context;
};

/* The rank's part of the cores that are near its devices. Ranks have none in common while there are enough.
 */
struct bitset deck_cpus(const struct deck *deck, size_t rank, const struct cores *cores);
