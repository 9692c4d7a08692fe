/* Which of the tasks that are waiting goes next. */
#pragma once

#include "sweep/dispatch/choice.h"

/* Whether the list is to be read further, so that there are more tasks to choose from. */
bool order_wants_more(const struct dispatcher *dispatcher);
/* The link that holds the task, with where it is to go; or NULL if none has room. */
struct task **order_choose(struct choice *choice, struct dispatcher *dispatcher, nanos now);
