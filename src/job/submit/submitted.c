#include "job/submit/submitted.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>

#include "base/log.h"
#include "job/submit/attempt.h"
#include "job/submit/before_queue.h"
#include "lease/inside.h"
#include "lease/observe/monitor.h"

static void fail_to_start(const struct submitted *submitted, const struct error *error)
{
	log_error(error);
	job_record_end(submitted->given.record, JOB_FAILED,
		       error->code == ERROR_BUSY ? EXIT_GAVE_UP : EXIT_LAUNCH_FAILED, "%s", error->cause);
}

/*
 * The keeper's waits watch only for signals that are not blocked. A TERM that comes during a look at the
 * queue kills this process, which also leaves the job lost.
 */
static enum acquired with_term_unblocked(enum acquired (*wait)(struct keeper *, struct error *),
					 struct keeper *keeper, struct error *error)
{
	sigset_t term;

	sigemptyset(&term);
	sigaddset(&term, SIGTERM);
	sigprocmask(SIG_UNBLOCK, &term, NULL);

	enum acquired acquired = wait(keeper, error);

	sigprocmask(SIG_BLOCK, &term, NULL);
	return acquired;
}

/* Returns ACQUIRED if the job has run. */
static enum acquired acquire_and_run(struct submitted *submitted, struct error *error)
{
	struct keeper *keeper = &submitted->keeper;
	enum acquired acquired;

	do {
		acquired = with_term_unblocked(keeper_acquire, keeper, error);
		if (acquired == ACQUIRED || (acquired == ACQUIRE_FAILED && error->code == ERROR_BUSY))
			submitted_accept(submitted);
		due_leave(&submitted->due);
		if (acquired != ACQUIRED || submitted_run_attempt(submitted, error) == 0)
			return acquired;
		acquired = keeper_is_in_trouble(keeper, error)
				   ? with_term_unblocked(keeper_wait_out, keeper, error)
				   : ACQUIRE_FAILED;
	} while (acquired == ACQUIRED);
	return acquired;
}

/*
 * Holds the lease of an attempt that has ended for as long as others work in it. A job that only waits to,
 * as with --after, may be waiting for the next attempt, and so cannot put that off.
 */
static void wait_for_joined(struct submitted *submitted)
{
	struct keeper *keeper = &submitted->keeper;

	keeper->joined.holds_up_job = !job_has_ended(summary_of(submitted));
	keeper_supervise(keeper);
	keeper_release(keeper);
	if (keeper->joined.holds_up_job && keeper->cancelled_by != NO_USER)
		submitted_record_cancelled_or_lost(submitted, NO_STATUS);
}

/* Whoever waits for a job waits for its keeper's process to end, so another one takes the lease over. */
static void hand_lease_on(struct submitted *submitted)
{
	struct keeper *keeper = &submitted->keeper;
	int taken[2];

	monitor_stop(keeper->context);

	pid_t successor = pipe2(taken, O_CLOEXEC) < 0 ? -1 : fork();

	if (successor > 0) {
		close(taken[1]);
		poll(&(struct pollfd){ .fd = taken[0] }, 1, -1);
		return;
	}
	signals_reopen(&keeper->signals);
	job_record_close(submitted->given.record);
	keeper->client.change = NULL;
	monitor_enable(keeper->context);
	lease_replace_launcher(keeper->lease);
	keeper_take_charge(keeper);
	lease_refresh(keeper->lease);
	if (successor == 0)
		close(taken[1]);
	wait_for_joined(submitted);
}

/* One request and one attempt. Fails only while the submitter can still be told. */
static int try_once(struct submitted *submitted, struct error *error)
{
	struct keeper *keeper = &submitted->keeper;
	struct keeper fresh = *keeper;

	submitted->job = (struct job){ 0 };
	submitted_set_state(submitted, JOB_WAITING, "");

	enum acquired acquired = acquire_and_run(submitted, error);
	struct bitset devices = acquired == ACQUIRED ? *lease_devices(keeper->lease) : (struct bitset){ 0 };

	if (acquired == ACQUIRE_WITHDRAWN && keeper->lease)
		keeper->client.lease.arrived_at = lease_arrival(keeper->lease);
	if (!keeper->joined.outlasts_job)
		keeper_release(keeper);
	if (submitted->given.detachment->parent >= 0)
		return acquired == ACQUIRE_FAILED
			       ? -1
			       : fail(error, ERROR_SYSTEM, NULL, "the submission was interrupted");
	if (acquired == ACQUIRED)
		submitted_conclude(submitted, &devices);
	else if (acquired == ACQUIRE_CANCELLED || acquired == ACQUIRE_SIGNALLED)
		submitted_record_cancelled_or_lost(submitted, NO_STATUS);
	else if (acquired == ACQUIRE_IMPOSSIBLE)
		job_record_end(submitted->given.record, JOB_CANCELLED, NO_STATUS,
			       "by the end of lease " LEASE_ID, context_entered_lease(keeper->context));
	else if (acquired != ACQUIRE_WITHDRAWN)
		fail_to_start(submitted, error);
	if (keeper->lease && job_has_ended(summary_of(submitted)))
		return 0;
	if (keeper->lease)
		wait_for_joined(submitted);
	fresh.client = keeper->client;
	fresh.changes = keeper->changes;
	*keeper = fresh;
	return 0;
}

int submitted_run(const struct submission *submission, struct error *error)
{
	struct submitted submitted = { .keeper = { .context = submission->context,
						   .spec = submission->spec,
						   .inheritance = submission->inheritance,
						   .job = &submitted.job,
						   .client = submitted_client(submission),
						   .cancelled_by = NO_USER,
						   .changes.is_paused =
							   submission->record->summary.flags & JOB_IS_PAUSED,
						   .signals = signals_block_all() },
				       .given = *submission,
				       .due = NO_DUE,
				       .excluded_count = submission->spec->request.excluded.count };
	int result = 0;

	prctl(PR_SET_NAME, "allot-keeper");
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	monitor_enable(submission->context);
	if (!dependencies_exist(submission->dependencies) || submitted_await_dependencies(&submitted))
		while (result == 0 && !job_has_ended(summary_of(&submitted)) &&
		       submitted_await_release(&submitted))
			result = try_once(&submitted, error);
	due_leave(&submitted.due);
	askers_release(&submitted.keeper.changes.askers);
	profile_file_close(&submitted.profiles);
	code_clear(submission->code);
	if (result < 0)
		job_record_remove(submission->record);
	else
		hooks_tell_end(submission->hooks, summary_of(&submitted), submission->inheritance, false);
	if (submitted.keeper.lease)
		hand_lease_on(&submitted);
	return result;
}
