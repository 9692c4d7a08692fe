/* Moving a request to the front of its user's own. */
#pragma once

#include "lease/context.h"

/* With the id of a sweep, it moves the sweep's request that is waiting now. */
int lease_bump(struct context *context, uint32_t id, struct error *error);
