/* Tasks from one command: one for each combination of a table's row and lists' values, or some copies. */
#pragma once

#include "sweep/input/source.h"

struct combination_options {
	char **words;      /* "COMMAND... ::: A B :::: FILE". The last list varies fastest */
	const char *table; /* its path, or NULL. Its rows vary slowest */
	size_t copies;     /* of each combination */
	bool no_check;
};

/* The first ":::" or "::::" among the words, or their end. */
char *const *find_value_lists(char *const *words);
/* NULL on failure. */
struct source *combinations_open(const struct combination_options *options, struct task_group *group,
				 struct error *error);
