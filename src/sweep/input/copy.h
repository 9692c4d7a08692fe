/* A sweep may take days, and its input be edited meanwhile. What runs must be what was checked. */
#pragma once

#include "base/util.h"

/* A descriptor for a nameless copy of the rest of the input; or -1, with EFBIG if that is past the limit. */
int private_copy(int fd, uint64_t limit);
