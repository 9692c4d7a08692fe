/* One thread that does for all of a process's leases what a keeper does for its own. */
#pragma once

#include "allot.h"

/* The thread runs from the first add to the last remove. Call neither inside a lease's turnstile. */
void upkeep_add(allot_lease *lease);
void upkeep_remove(allot_lease *lease);

/* What the thread does with each lease. It is in leases.c. */
void api_put_back_if_lost(allot_lease *lease);
