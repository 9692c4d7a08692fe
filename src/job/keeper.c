#include "job/keeper.h"

#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/fds.h"
#include "lease/private.h"

/* Helpers such as Python's resource tracker leave a moment after the command, and deserve no remark. */
#define STRAGGLER_TIME (200 * MILLISECOND)
/* A process stuck in a driver outlasts even SIGKILL. */
#define UNKILLABLE_TIME (5 * SECOND)

void peer_tell(int peer, int message)
{
	send(peer, &message, sizeof message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

bool peer_hear(int peer, int *message)
{
	return recv(peer, message, sizeof *message, 0) == sizeof *message;
}

void keeper_obey(struct watch *watch, int order)
{
	if (order == ORDER_CANCEL)
		watch_end_job(watch, watch->job->exited ? ENDING_CLEANUP : ENDING_CANCEL);
	else if (job_is_running(watch->job) && (order != SIGCONT || watch->stop_signal))
		kill(watch->job->pid, order);
}

nanos keeper_straggler_deadline(const struct watch *watch)
{
	return deadline_after(watch->job->ending == ENDING_NONE ? STRAGGLER_TIME
								: watch->grace + UNKILLABLE_TIME);
}

void keeper_close_inherited(const struct watch *watch)
{
	const struct lease *lease = watch->lease;
	SCOPED_MEMORY int *kept = calloc(lease->lock_count + 4, sizeof *kept);
	size_t count = 0;

	if (!kept)
		return;
	kept[count++] = watch->signals;
	kept[count++] = watch->peer;
	kept[count++] = context_close_ledger(lease->context);
	kept[count++] = lease->context->machine.root_fd;
	for (size_t i = 0; i < lease->lock_count; i++)
		kept[count++] = lease->lock_fds[i];
	fds_close_others(kept, count);
}

void keeper_take_charge(struct watch *watch)
{
	watch->in_charge = true;
	lease_take_charge(watch->lease, watch->job->pid);
}

static void signal_launcher(pid_t launcher, int signal)
{
	if (getppid() == launcher)
		kill(launcher, signal);
}

static void keep_until_alone(struct watch *watch, pid_t launcher)
{
	nanos deadline = FOREVER;
	bool launcher_stopped = false;
	int order;

	for (enum event event; (event = watch_next(watch, deadline)) != EVENT_ALONE;) {
		if (event == EVENT_PEER && peer_hear(watch->peer, &order)) {
			keeper_obey(watch, order);
		} else if (event == EVENT_PEER) {
			close_fd(&watch->peer);
			watch->lease->record.launcher = getpid();
		} else if (event == EVENT_STOPPED) {
			/* From here, since a SIGCONT could overtake a SIGSTOP that it gave itself. */
			launcher_stopped = true;
			if (watch->stop_signal == SIGSTOP)
				signal_launcher(launcher, SIGSTOP);
			else
				peer_tell(watch->peer, watch->stop_signal);
		} else if (event == EVENT_DEADLINE) {
			peer_tell(watch->peer, NEWS_LEFTOVERS);
			deadline = FOREVER;
		} else if (event == EVENT_EXITED) {
			deadline = keeper_straggler_deadline(watch);
		}
		if (launcher_stopped && !watch->stop_signal) {
			launcher_stopped = false;
			peer_tell(watch->peer, NEWS_CONTINUED);
			signal_launcher(launcher, SIGCONT);
		}
	}
}

/* Those that came too early for the job. The launcher takes it that the terminal has delivered them. */
static struct bitset signals_from_terminal(int signals)
{
	struct bitset numbers = { 0 };

	for (struct signalfd_siginfo signal; signals_read(signals, &signal);)
		if (signal.ssi_code == SI_KERNEL)
			bitset_add(&numbers, signal.ssi_signo);
	return numbers;
}

_Noreturn void keeper_main(const struct run *run, struct shared *shared, struct watch *watch, pid_t launcher)
{
	bool sees_orphans = prctl(PR_SET_CHILD_SUBREAPER, 1) == 0;

	shared->job.timeout_at = deadline_after(run->timeout);

	struct bitset missed = signals_from_terminal(watch->signals);

	if (job_start(&shared->job, &run->command, run->lease, &shared->error) < 0)
		_exit(EXIT_FAILURE);
	/* A session and not just a group, or the job's group could never be an orphaned one. */
	setsid();
	FOR_EACH_BIT (signal, &missed)
		keeper_obey(watch, signal);
	prctl(PR_SET_NAME, "allot-keeper");
	fds_drop_stdio();
	keeper_take_charge(watch);
	keeper_close_inherited(watch);
	keep_until_alone(watch, launcher);
	if (sees_orphans)
		lease_release(run->lease);
	shared->job.released = true;
	_exit(EXIT_SUCCESS);
}
