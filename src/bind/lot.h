/* What one rank gets, given what its launcher has already decided. */
#pragma once

#include "bind/launcher.h"
#include "device/vendor.h"
#include "policy/ranks.h"

struct binding {
	const struct inventory *inventory;
	struct deck deck;
	struct cores cores;
	bool cpus_only; /* the program takes the device whose index is its rank */
	bool leaves_cpus;
	bool keep_visible;
	enum id_style ids;
};

struct lot {
	struct hand hand;
	struct bitset cpus; /* empty if it keeps those that it has */
};

struct lot lot_of_rank(struct binding *binding, const struct rank *rank);
int lot_set_variables(struct env_changes *env, const struct binding *binding, struct hand hand,
		      struct error *error);
