/* Waiting for another job's end. */
#pragma once

#include "job/submit/record.h"

/* Whether the pid in the summary is still that of a process with the record open. */
bool job_keeper_is_there(const struct job_record *record);
/*
 * Sleeps until the job may have ended, the descriptor is readable, or the deadline. The caller rereads the
 * record. `fd` may be -1.
 */
void job_sleep_on(const struct job_record *record, int fd, nanos deadline);
