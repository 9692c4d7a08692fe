/* The table of a sweep's results: the tasks' rows under named columns, in order, as text or CSV. */
#pragma once

#include "sweep/report/report.h"

/* Fails if a metric has the name of another column. */
int results_check_names(const struct report *report, struct error *error);
/* By the column of that name; after a dash, from the largest. Numbers come first, and empty cells last. */
int results_sort(struct report *report, const char *order, struct error *error);
void results_as_text(struct text *out, const struct screen *screen, const struct report *report);
void results_as_csv(struct text *out, const struct report *report);
