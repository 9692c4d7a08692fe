/* The file of the summaries of a user's ended jobs, and the pruning of the oldest. See record.h. */
#pragma once

#include "job/submit/record.h"

#define MOST_ENDED_JOBS 10000

/* A later line for a job replaces an earlier one. False if there was no room. */
bool ended_append(const struct job_folder *folder, const struct job_summary *job);
void ended_read(struct text *lines, const struct job_folder *folder);
void ended_remove_files(const struct job_folder *folder, uint32_t id);
