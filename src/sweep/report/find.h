/* Which sweep a report is about. */
#pragma once

#include "job/submit/list.h"

/* The log folder of the sweep with that id or name. */
int find_sweep_by_name(struct text *folder, const struct job_list *jobs, const char *name,
		       struct error *error);
/* That of the newest sweep whose logs are under the current folder, or else of the user's newest. */
int find_newest_sweep(struct text *folder, const struct job_list *jobs, struct error *error);
