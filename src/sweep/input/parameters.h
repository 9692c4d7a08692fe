/* The table of `allot map --table`: a header that names the parameters, and then a row for each task. */
#pragma once

#include "sweep/input/rows.h"

struct parameter_table {
	struct lines lines;
	char separator;
	struct row header;
	struct row row;
	bool is_used[MOST_COLUMNS]; /* by the command */
};

#define NO_PARAMETER_TABLE ((struct parameter_table){ .lines.fd = -1 })

/* The header is the row near the top that has most of the `wanted` names. That also tells the separator. */
int parameters_open(struct parameter_table *table, const char *path, const struct names *wanted,
		    struct error *error);
/* The column of that name, which it marks as used; or -1. ERROR_IMPOSSIBLE means that there is none. */
int parameters_find_column(struct parameter_table *table, const char *name, struct error *error);
/* Checks every row, and counts them. Unless it is `strict`, a number with a comma is only warned of. */
int parameters_check(struct parameter_table *table, bool strict, size_t *count, struct error *error);
/* Goes back to before the first row. */
void parameters_rewind(struct parameter_table *table);
enum next parameters_next(struct parameter_table *table, struct error *error);
void parameters_close(struct parameter_table *table);
