/* Shortening one of several alike lines, so that what tells it from the others stays. */
#pragma once

#include "base/text.h"

/* More than this many others add little, and take time. */
#define MOST_COMPARED 16

/* Cuts printable text to that width, with "..." for each omitted part. It may be among the others. */
void abridge(struct text *printable, size_t width, const char *const *others, size_t count);
