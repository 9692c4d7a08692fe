/* mig-parted's YAML and GKE's gpu_config.json, read as those programs read them. */
#pragma once

#include "policy/mig_plan.h"

/* What is to become of one card. */
struct mig_request {
	bool given;
	bool optional; /* it came by "all", which means all that can */
	size_t line;   /* in the file, or 0 */
	struct mig_wish wish;
};

/*
 * Fills in the orders, one for each card, that the file gives. `name` chooses among its configurations,
 * and may be NULL.
 */
int mig_config_read(const char *path, const char *name, const struct mig_cards *cards,
		    struct mig_request *requests, struct error *error);
/* The cards' present layouts, as a file that mig-parted reads. */
void mig_config_write(struct text *out, const struct mig_cards *cards, const struct bitset *chosen);
