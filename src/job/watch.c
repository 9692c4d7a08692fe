/* The one loop of whichever process is a job's parent: a subreaper, so every orphan comes back to it. */
#include <poll.h>
#include <sys/wait.h>

#include "base/process.h"
#include "job/job.h"
#include "lease/private.h"

#define FIRST_TENDING (100 * MILLISECOND) /* a job shorter than this never costs one */
#define TENDING_PERIOD (500 * MILLISECOND)
#define KILL_PERIOD (50 * MILLISECOND)

static void signal_descendants(const struct job *job, int signal, int then)
{
	SCOPED_PROCESSES descendants = processes_descendants(getpid());

	/* With no /proc to search, at least the command is known. */
	if (descendants.count == 0 && job_is_running(job) && APPEND(descendants.items, descendants.count))
		descendants.items[0].pid = job->pid;
	processes_signal(&descendants, signal);
	if (then)
		processes_signal(&descendants, then);
}

void watch_end_job(struct watch *watch, enum ending ending)
{
	if (watch->job->ending != ENDING_NONE)
		return;
	watch->job->ending = ending;
	watch->job->kill_at = deadline_after(watch->grace);
	signal_descendants(watch->job, SIGTERM, SIGCONT);
}

static int wait_status(const siginfo_t *child)
{
	return child->si_code == CLD_EXITED ? W_EXITCODE(child->si_status, 0) : child->si_status;
}

/* False if there is nothing to report. */
static bool reap(struct watch *watch, enum event *event)
{
	struct job *job = watch->job;

	for (;;) {
		siginfo_t child = { 0 };

		/* Looks before it reaps, so that being killed in between does not lose the status. */
		if (waitid(P_ALL, 0, &child, WEXITED | WSTOPPED | WCONTINUED | WNOHANG | WNOWAIT) < 0) {
			*event = EVENT_ALONE;
			return true;
		}
		if (child.si_pid == 0)
			return false;

		bool is_job = child.si_pid == job->pid && !job->exited;
		bool ended = child.si_code == CLD_EXITED || child.si_code == CLD_KILLED ||
			     child.si_code == CLD_DUMPED;

		if (is_job && ended) {
			job->status = wait_status(&child);
			job->exited = true;
		}
		if (waitid(P_PID, child.si_pid, &child, (ended ? WEXITED : WSTOPPED | WCONTINUED) | WNOHANG) <
			    0 ||
		    !is_job || child.si_pid == 0)
			continue;
		watch->stop_signal = child.si_code == CLD_STOPPED ? child.si_status : 0;
		*event = ended ? EVENT_EXITED : watch->stop_signal ? EVENT_STOPPED : EVENT_CONTINUED;
		return true;
	}
}

/* Does what is due, and returns when the next thing will be. */
static nanos keep_time(struct watch *watch)
{
	struct job *job = watch->job;
	nanos now = clock_now();

	if (job->ending == ENDING_NONE && now >= job->timeout_at)
		watch_end_job(watch, job->exited ? ENDING_CLEANUP : ENDING_TIMEOUT);
	/* Again and again, since a process can fork between being found and being killed. */
	if (job->ending != ENDING_NONE && now >= job->kill_at) {
		signal_descendants(job, SIGKILL, 0);
		job->kill_at = now + KILL_PERIOD;
	}
	if (watch->tend_at == 0) {
		watch->tend_at = now + FIRST_TENDING;
	} else if (now >= watch->tend_at) {
		lease_refresh(watch->lease);
		watch->tend_at = now + TENDING_PERIOD;
	}
	return MIN(watch->tend_at, job->ending == ENDING_NONE ? job->timeout_at : job->kill_at);
}

enum event watch_next(struct watch *watch, nanos deadline)
{
	struct pollfd sources[] = { { .fd = watch->signals, .events = POLLIN },
				    { .fd = watch->peer, .events = POLLIN } };
	enum event event;

	for (;;) {
		if (watch->in_charge && reap(watch, &event))
			return event;
		if (clock_now() >= deadline)
			return EVENT_DEADLINE;

		nanos wake_at = watch->in_charge ? keep_time(watch) : FOREVER;

		if (poll(sources, ARRAY_SIZE(sources), poll_timeout(MIN(deadline, wake_at))) <= 0)
			continue;
		if (!sources[0].revents)
			return EVENT_PEER;
		if (!signals_read(watch->signals, &watch->signal) || watch->signal.ssi_signo == SIGCHLD)
			continue;
		if (!watch->in_charge || !signal_cancels(&watch->signal, watch->lease->record.id))
			return EVENT_SIGNAL;
		watch_end_job(watch, watch->job->exited ? ENDING_CLEANUP : ENDING_CANCEL);
	}
}
