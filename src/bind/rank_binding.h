/* The devices and CPUs that one rank gets, given what its launcher has already decided. */
#pragma once

#include "bind/launcher.h"
#include "device/vendor.h"
#include "policy/ranks.h"

struct binding {
	const struct inventory *inventory;
	struct rank_layout layout;
	struct cores cores;
	bool cpus_only; /* the program takes the device whose index is its rank */
	bool leaves_cpus;
	bool keep_visible;
	enum id_style ids;
};

struct rank_binding {
	struct device_range range;
	struct bitset cpus; /* empty if the rank keeps its present CPUs */
};

struct rank_binding rank_binding_compute(struct binding *binding, const struct rank *rank);
int rank_binding_set_variables(struct env_changes *env, const struct binding *binding,
			       struct device_range range, struct error *error);
