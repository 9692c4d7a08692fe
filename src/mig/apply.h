/*
 * Changing layouts. All that it knows is on the cards: each run reads them and plans afresh, so a run that
 * was killed is finished by the next, and putting a layout back is only a plan towards the earlier one.
 */
#pragma once

#include "mig/cards.h"
#include "mig/config.h"

/* One card's part. */
struct mig_change {
	size_t index;
	struct mig_card card; /* its layout follows the steps as they are taken */
	struct mig_wish wish;
	struct mig_card before;
	struct mig_layout target;
	bool plans_later; /* its driver tells the profiles only once MIG is on */
	bool touched;
	const char *awaits_reset; /* what to do about that, if it does */
};

struct mig_changes {
	struct mig_change *items;
	size_t count;
	/* Hears of each step before it is taken. */
	void (*announce)(const struct mig_change *change, struct mig_step step, bool undoing);
};

#define SCOPED_MIG_CHANGES SCOPED(mig_changes_free) struct mig_changes

/* Plans for every card that has an order. If any cannot be met, nothing is to be done at all. */
int mig_changes_plan(struct mig_changes *changes, const struct mig_cards *cards,
		     const struct mig_request *requests, const char *file, struct error *error);
bool mig_change_is_needed(const struct mig_change *change);
/* Announces the steps, and takes none. */
void mig_changes_dry_run(struct mig_changes *changes);
/* If a step fails, every card gets its earlier layout back, and the error says whether that worked. */
int mig_changes_apply(struct mig_changes *changes, const struct context *context, struct error *error);
void mig_changes_free(struct mig_changes *changes);
