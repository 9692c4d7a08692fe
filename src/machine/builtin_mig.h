/* What the drivers of the built-in machines say of MIG, which is off on all of their cards. */
#pragma once

#include "base/text.h"

/* Adds the MIG lines to one card's paragraph of the helper's answer. `model` is the card's name. */
void builtin_answer_mig(struct text *answer, const char *model);
