/* GPU time over a period as a table, as JSON and as CSV. */
#pragma once

#include "base/screen.h"
#include "lease/accounting.h"

enum grouping {
	BY_USER,
	BY_DEVICE,
	BY_DAY,
};

/* In the order of the groupings, and then NULL. */
extern const char *const grouping_names[];

struct accounting_view {
	const struct context *context;
	const struct accounting *accounting;
	enum grouping by;
};

void accounting_as_table(struct text *out, const struct screen *screen, const struct accounting_view *view);
void accounting_as_json(struct text *out, const struct accounting_view *view);
void accounting_as_csv(struct text *out, const struct accounting_view *view);
