/* Writing a machine's devices as another tool's configuration. Each format has one function and one file. */
#pragma once

#include "device/inventory.h"

struct export_input {
	const struct machine *machine;
	const struct inventory *inventory;
	struct bitset devices; /* the indices of the usable devices to export; never empty */
};

int export_cdi(struct text *out, const struct export_input *input, struct error *error);
int export_gres(struct text *out, const struct export_input *input, struct error *error);
int export_hq(struct text *out, const struct export_input *input, struct error *error);
