#include "job/keeper/keeper.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/log.h"
#include "lease/inside.h"
#include "lease/observe/monitor.h"
#include "lease/status.h"
#include "machine/load.h"

struct status job_status(const struct job *job)
{
	if (job->ending == ENDING_TIMEOUT || job->ending == ENDING_IDLE)
		return (struct status){ STATUS_TIMEOUT, 0 };
	if (job->ending == ENDING_PREEMPTED)
		return (struct status){ STATUS_INTERRUPTED, 0 };
	if (job->ending == ENDING_OVER_BOOKING)
		return (struct status){ STATUS_EXITED, EXIT_OVER_BOOKING };
	if (job->ending == ENDING_STRAYED)
		return (struct status){ STATUS_EXITED, EXIT_LAUNCH_FAILED };
	/* A job that saves its work on TERM and exits with 0 has still not been done. */
	if (job->ending == ENDING_CANCEL)
		return (struct status){ job->interrupted ? STATUS_INTERRUPTED : STATUS_CANCELLED, 0 };
	if (WIFSIGNALED(job->status))
		return (struct status){ STATUS_SIGNALLED, WTERMSIG(job->status) };
	return (struct status){ STATUS_EXITED, WEXITSTATUS(job->status) };
}

int job_shell_status(const struct job *job)
{
	struct status status = job_status(job);

	if (status.kind == STATUS_EXITED)
		return status.code;
	if (status.kind == STATUS_TIMEOUT)
		return EXIT_TIMED_OUT;
	if (job->ending == ENDING_PREEMPTED)
		return EXIT_GAVE_UP;
	return WIFSIGNALED(job->status) ? 128 + WTERMSIG(job->status) : WEXITSTATUS(job->status);
}

struct attempt_end job_attempt_end(const struct job *job)
{
	return (struct attempt_end){ job_status(job), job->use,
				     .was_preempted = job->ending == ENDING_PREEMPTED && !job->interrupted,
				     .device_memory = job->device_memory };
}

void keeper_log_event(struct keeper *keeper, struct event event, const char *text)
{
	SCOPED_TEXT masked = { 0 };

	if (event.kind == EVENT_TROUBLE)
		log_message("waiting: %s", text);
	else if (event.kind == EVENT_WAITING && describe_masked_free(&masked, keeper->context))
		log_line(text_string(&masked));
	else if (event.kind == EVENT_USE && event.use.booking_kind == BOOKING_SHARE)
		log_message("the job uses %s, but booked %s; "
			    "book more with -m, so that its neighbours do not run out",
			    format_size(event.use.peak).text, format_size(event.use.booked).text);
}

struct label keeper_title(const struct keeper *keeper)
{
	struct label title = { "the job" };

	if (keeper->client.task)
		snprintf(title.text, sizeof title.text, "task %u", keeper->client.task);
	return title;
}

void keeper_take_charge(struct keeper *keeper)
{
	keeper->in_charge = true;
	lease_take_charge(keeper->lease, keeper->job->pid, keeper->job->timeout_at);
	keeper->host.sampler.started_at = clock_now();
}

struct processes keeper_descendants(const struct keeper *keeper)
{
	return processes_descendants(getpid(), monitor_child(keeper->context));
}

static bool has_pid(const struct process *process, const void *pid)
{
	return process->pid == *(const pid_t *)pid;
}

struct usage_sample keeper_sample(const struct keeper *keeper, struct inventory *reading)
{
	/* A reading that fails has no devices, so its sample is unknown. */
	inventory_discover(reading, &keeper->context->machine, WITH_ACTIVITY, &(struct error){ 0 });

	SCOPED_PROCESSES processes =
		keeper->program ? processes_find(has_pid, &keeper->program) : keeper_descendants(keeper);

	return lease_sample(keeper->lease, reading, &processes);
}

void keeper_terminate(struct keeper *keeper)
{
	struct job *job = keeper->job;

	if (!termination_is_due(&keeper->termination, job->kill_at))
		return;

	SCOPED_PROCESSES descendants = keeper_descendants(keeper);

	/* With no /proc to search, at least the command is known. */
	if (descendants.count == 0 && job_is_running(job) && APPEND(descendants.items, descendants.count))
		descendants.items[0].pid = job->pid;
	terminate(&keeper->termination, &descendants, keeper->spec->signal, job->kill_at);
}

/* The command may have ended while the keeper was asking the driver. */
static bool has_exited(const struct job *job)
{
	siginfo_t child = { 0 };

	return job->exited ||
	       (waitid(P_PID, job->pid, &child, WEXITED | WNOHANG | WNOWAIT) == 0 && child.si_pid != 0);
}

nanos keeper_grace(const struct keeper *keeper)
{
	return rules_grace(&keeper->context->rules, &keeper->spec->request, keeper->spec->grace);
}

void keeper_end_job(struct keeper *keeper, enum ending ending)
{
	struct job *job = keeper->job;

	keeper->joined.must_leave |= ending != ENDING_CLEANUP;
	if (job->ending != ENDING_NONE)
		return;

	/* A batch system signals the command and its keeper together, so that command has not finished. */
	bool has_finished = ending == ENDING_CANCEL ? job->exited : has_exited(job);

	/* Leftovers that use the devices are doing the job's work, which is being cut off. */
	job->ending = has_finished && !keeper->leftovers.use_devices ? ENDING_CLEANUP : ending;
	job->kill_at = deadline_after(keeper_grace(keeper));
	keeper_terminate(keeper);
}

void keeper_note_cancel(struct keeper *keeper)
{
	keeper->cancelled_by = keeper->signal.ssi_uid;
	keeper->cancelled_id = signal_cancelled_id(&keeper->signal);
}

void keeper_cancel(struct keeper *keeper)
{
	struct job *job = keeper->job;

	keeper_note_cancel(keeper);
	if (keeper->cancelled_id == lease_id(keeper->lease) || job->ending != ENDING_NONE) {
		keeper_end_job(keeper, ENDING_CANCEL);
		return;
	}

	struct outer_limits outer = lease_outer_limits(keeper->lease);
	bool is_late = clock_now() >= MIN(outer.deadline, outer.idle_deadline);

	/* A lease that goes on ends what is inside it for only one cause. */
	if (outer.goes_on) {
		snprintf(job->explanation, sizeof job->explanation,
			 "was ended since lease " LEASE_ID " used more than it had booked (--enforce)",
			 outer.id);
		keeper_end_job(keeper, ENDING_OVER_BOOKING);
	} else {
		snprintf(job->explanation, sizeof job->explanation, "was ended with lease " LEASE_ID "%s",
			 outer.id, is_late ? ", which timed out" : "");
		keeper_end_job(keeper, is_late ? ENDING_TIMEOUT : ENDING_CANCEL);
	}
	job->kill_at = MIN(job->kill_at, deadline_after(LONGEST_GRACE));
}

struct command keeper_receive(struct keeper *keeper)
{
	struct command command;

	if (recv(keeper->client.socket, &command, sizeof command, 0) == sizeof command)
		return command;
	keeper->client.socket = -1;
	if (keeper->client.launcher)
		lease_replace_launcher(keeper->lease);
	return (struct command){ .kind = keeper->client.takes_job_along ? COMMAND_ABANDON
									: COMMAND_WITHDRAW };
}

void keeper_obey(struct keeper *keeper, struct command command)
{
	struct job *job = keeper->job;

	if (command.kind == COMMAND_SIGNAL && job_is_running(job) &&
	    (command.signal != SIGCONT || keeper->stop_signal))
		kill(job->pid, command.signal);
	if (command.kind == COMMAND_INTERRUPT || command.kind == COMMAND_ABANDON)
		job->interrupted = true;
	if (job->interrupted || command.kind == COMMAND_CANCEL)
		keeper_end_job(keeper, ENDING_CANCEL);
	if (command.kind == COMMAND_INTERRUPT && ++keeper->interrupts > 1)
		job->kill_at = clock_now();
}

void keeper_release(struct keeper *keeper)
{
	termination_free(&keeper->termination);
	process_tree_free(&keeper->host.sampler.tree);
	termination_free(&keeper->joined.termination);
	processes_free(&keeper->joined.processes);
	lease_release(keeper->lease);
	lease_free(MOVE(keeper->lease));
}
