/* The lower part of `allot top`: running jobs, sweeps, the queue, and outside processes. */
#pragma once

#include "job/submit/list.h"
#include "top/pane.h"

/* A job's line has its id as the key. Other lines have keys above those. `user` may be NO_USER for all. */
void top_add_jobs(struct pane *pane, const struct screen *screen, const struct context *context,
		  const struct job_list *list, uid_t user);
