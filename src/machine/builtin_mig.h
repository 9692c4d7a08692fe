/* What the drivers of the built-in machines say of MIG, which is off on all of their cards. */
#pragma once

#include "base/text.h"

/* Adds the lines of one card's paragraph. `model` is its name. */
void builtin_answer_mig(struct text *answer, const char *model);
