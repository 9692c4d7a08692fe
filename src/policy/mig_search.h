/* Where instances go on a card. Exact, and pure. */
#pragma once

#include "policy/mig_layout.h"

/* So many GPU instances that are alike. */
struct mig_demand {
	unsigned profile;
	struct mig_computes computes;
	unsigned count;
};

struct mig_demands {
	struct mig_demand items[MIG_MOST_SLOTS];
	size_t count;
};

/*
 * Finds the layout that leaves every instance in use where it is, meets as much of the demands as any can,
 * and of those keeps the most instances. Returns whether it is just what was demanded; if not, it is the
 * nearest.
 */
bool mig_search(const struct mig_card *card, const struct mig_demands *demands, struct mig_layout *best);
