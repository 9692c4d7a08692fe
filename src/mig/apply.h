/*
 * Changing MIG layouts. No state is kept except on the cards: each run reads them and plans afresh. So the
 * next run finishes one that was killed, and a rollback is just a plan with the earlier layout as its target.
 */
#pragma once

#include "mig/cards.h"
#include "mig/config.h"

/* The change to one card. */
struct mig_change {
	size_t index;
	struct mig_card card; /* its layout is updated as the steps are taken */
	struct mig_spec spec;
	struct mig_card before;
	struct mig_layout target;
	bool plans_later; /* its driver lists the profiles only once MIG is on */
	bool touched;
	const char *awaits_reset; /* the remedy, if the change awaits a reset; or NULL */
};

struct mig_changes {
	struct mig_change *items;
	size_t count;
	/* Called before each step is taken. */
	void (*announce)(const struct mig_change *change, struct mig_step step, bool undoing);
};

#define SCOPED_MIG_CHANGES SCOPED(mig_changes_free) struct mig_changes

/*
 * Plans a change for every card that has a request. If any request cannot be met, it fails, and no card may
 * be changed.
 */
int mig_changes_plan(struct mig_changes *changes, const struct mig_cards *cards,
		     const struct mig_request *requests, const char *file, struct error *error);
bool mig_change_is_needed(const struct mig_change *change);
/* Announces the steps, and takes none. */
void mig_changes_dry_run(struct mig_changes *changes);
/* If a step fails, every card gets its earlier layout back, and the error says whether that worked. */
int mig_changes_apply(struct mig_changes *changes, const struct context *context, struct error *error);
void mig_changes_free(struct mig_changes *changes);
