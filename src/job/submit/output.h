/* Printing what a submitted job, a detached sweep or a sweep's task has written. */
#pragma once

#include "job/submit/list.h"

/* `task` is 0 for the job's or sweep's own output. To follow it is to go on until it has ended. */
int output_print(const struct job_folder *folder, const struct listed_job *job, uint32_t task, bool follow,
		 struct error *error);
