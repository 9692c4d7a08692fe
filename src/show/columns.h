/* The columns that -o chooses. `known` has all their names, up to a NULL. */
#pragma once

#include "base/error.h"
#include "base/table.h"

#define MOST_COLUMNS 64

struct column_choice {
	size_t positions[MOST_COLUMNS]; /* in `known` */
	size_t count;
};

int columns_choose(struct column_choice *choice, const char *names, const char *const *known,
		   struct error *error);
/* Sets the number of columns too. */
void columns_add_headings(struct table *table, const struct column_choice *choice, const char *const *known);
void columns_describe(struct text *out, const char *const *known);
