/* Tasks made from one command: one for each combination of values, or a number of copies. */
#pragma once

#include "sweep/input/source.h"

/* Whether the words hold a ":::" or "::::". */
bool has_value_lists(char *const *words);

/* `words` is "COMMAND... ::: A B :::: FILE". The last list varies fastest. NULL on failure. */
struct source *combinations_open(char **words, struct task_group *group, struct error *error);
/* The same command that many times, with {#} as its only placeholder. */
struct source *copies_open(char **words, size_t copies, struct task_group *group, struct error *error);
