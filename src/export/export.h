/* A machine as another tool's configuration. Each format is one function, in a file of its own. */
#pragma once

#include "device/inventory.h"

struct export_input {
	const struct machine *machine;
	const struct inventory *inventory;
	struct bitset devices; /* the usable ones that are wanted, by index; never empty */
};

int export_cdi(struct text *out, const struct export_input *input, struct error *error);
int export_gres(struct text *out, const struct export_input *input, struct error *error);
int export_hq(struct text *out, const struct export_input *input, struct error *error);
