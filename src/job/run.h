/*
 * One command under a lease, behaving as it would without allot.
 *
 *   launcher    what the user started: it passes on signals, stops with the job, and ends as the job did
 *   └ keeper    outlives the launcher if need be, and holds the lease until the last descendant has gone
 *     └ job     in the launcher's process group, so the terminal is its own
 *
 * All three hold the lease's locks. If the keeper is killed, the launcher does its work.
 */
#pragma once

#include "job/job.h"

struct run {
	struct command command;
	struct lease *lease;
	nanos timeout;
	nanos grace;
};

/* Returns when the command has ended, with how it did. Signals stay blocked. */
int run_job(const struct run *run, struct job *outcome, struct error *error);
