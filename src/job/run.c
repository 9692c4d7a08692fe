/* The launcher. */
#include "job/run.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/fds.h"
#include "base/log.h"
#include "base/process.h"
#include "base/screen.h"
#include "job/keeper.h"
#include "lease/private.h"

struct launcher {
	struct watch watch;
	pid_t keeper;
	bool lingers; /* the command has ended, and with no keeper only this process follows its leftovers */
};

/* `fg` continues the job by itself, and a late echo of it would undo the next Ctrl-Z. */
static bool needs_continuing(pid_t job)
{
	struct process process;

	if (process_read(&process, job) && process.state != 'T')
		return false;
	return !signal_is_pending(SIGTSTP);
}

static bool should_pass_on(const struct launcher *launcher, const struct signalfd_siginfo *signal)
{
	bool is_hangup = signal->ssi_signo == SIGHUP || signal->ssi_signo == SIGCONT;
	pid_t sender = (pid_t)signal->ssi_pid;
	pid_t job = launcher->watch.job->pid;

	if (signal->ssi_signo == SIGNAL_CANCEL || sender == launcher->keeper || sender == getpid())
		return false;
	if (signal->ssi_signo == SIGCONT && !needs_continuing(job))
		return false;
	if (job > 0 && getpgid(job) != getpgrp())
		return true;
	/* The job reaches its launcher by signalling its own group, as `kill 0` does. */
	if (signal->ssi_code != SI_KERNEL)
		return !process_descends_from(sender,
					      launcher->watch.in_charge ? getpid() : launcher->keeper);
	/* The terminal signals the whole foreground group, but tells only a session's leader of a hang-up. */
	return signal->ssi_signo == SIGALRM || (is_hangup && getsid(0) == getpid());
}

static bool is_request_to_end(const struct signalfd_siginfo *signal)
{
	return signal->ssi_signo == SIGINT || signal->ssi_signo == SIGQUIT || signal->ssi_signo == SIGTERM;
}

static void give_order(struct watch *watch, int order)
{
	if (watch->in_charge)
		keeper_obey(watch, order);
	else
		peer_tell(watch->peer, order);
}

static void stop_with_job(const struct watch *watch, int signal)
{
	int later_news;

	stop_prepare(signal);
	if (watch->peer >= 0 &&
	    recv(watch->peer, &later_news, sizeof later_news, MSG_PEEK | MSG_DONTWAIT) > 0)
		raise(SIGCONT);
	stop_now(signal);
}

static void warn_about_leftovers(const struct watch *watch, pid_t keeper)
{
	SCOPED_PROCESSES leftovers = processes_descendants(keeper);
	SCOPED_TEXT names = { 0 };
	uint32_t id = watch->lease->record.id;

	if (leftovers.count == 0)
		return;
	processes_describe(&names, &leftovers);
	log_message("the command has ended, but %s still hold%s its lease; 'allot cancel " LEASE_ID
		    "' ends %s",
		    names.data, leftovers.count == 1 ? "s" : "", id, leftovers.count == 1 ? "it" : "them");
}

/* False when there is nothing more to wait for. */
static bool hear_keeper(struct launcher *launcher, nanos *deadline)
{
	struct watch *watch = &launcher->watch;
	int news;

	if (!peer_hear(watch->peer, &news)) {
		waitpid(launcher->keeper, NULL, 0);
		close_fd(&watch->peer);
		keeper_take_charge(watch);
		*deadline = watch->job->exited ? keeper_straggler_deadline(watch) : FOREVER;
		return !watch->job->released;
	}
	if (news == NEWS_LEFTOVERS)
		warn_about_leftovers(watch, launcher->keeper);
	else if (news > 0)
		stop_with_job(watch, news);
	return news != NEWS_LEFTOVERS;
}

static void launch(struct launcher *launcher)
{
	struct watch *watch = &launcher->watch;
	nanos deadline = FOREVER;

	for (;;) {
		switch (watch_next(watch, deadline)) {
		case EVENT_SIGNAL:
			if (launcher->lingers && is_request_to_end(&watch->signal))
				return;
			if (signal_cancels(&watch->signal, watch->lease->record.id))
				give_order(watch, ORDER_CANCEL);
			else if (should_pass_on(launcher, &watch->signal))
				give_order(watch, (int)watch->signal.ssi_signo);
			break;
		case EVENT_PEER:
			if (!hear_keeper(launcher, &deadline))
				return;
			break;
		case EVENT_STOPPED:
			/* With no keeper to wake it, it follows only the stops that a shell will undo. */
			if (watch->stop_signal != SIGSTOP)
				stop_with_job(watch, watch->stop_signal);
			break;
		case EVENT_CONTINUED:
			break;
		case EVENT_EXITED:
			deadline = keeper_straggler_deadline(watch);
			break;
		case EVENT_DEADLINE:
			warn_about_leftovers(watch, getpid());
			log_message("its keeper was killed, so allot stays to hold the lease");
			launcher->lingers = true;
			deadline = FOREVER;
			break;
		case EVENT_ALONE:
			lease_release(watch->lease);
			return;
		}
	}
}

static void drop_input_and_output(void)
{
	SCOPED_FD remarks = dup(STDERR_FILENO);

	fds_drop_stdio();
	dup2(remarks, STDERR_FILENO);
}

int run_job(const struct run *run, struct job *outcome, struct error *error)
{
	struct shared *shared =
		mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	SCOPED_FD signals = -1;
	pid_t self = getpid();
	int pair[2];

	prctl(PR_SET_CHILD_SUBREAPER, 1);
	/* Signals are blocked last: until the fork, a Ctrl-C has nobody to reach but this process. */
	if (shared == MAP_FAILED || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0 ||
	    (signals = signals_block_all()) < 0)
		return fail_errno(error, NULL, "cannot prepare to start the command");

	struct launcher launcher = { .keeper = fork() };

	if (launcher.keeper < 0)
		return fail_errno(error, "end some processes, or raise the limit (ulimit -u)",
				  "cannot start a process");
	launcher.watch = (struct watch){ .job = &shared->job,
					 .lease = run->lease,
					 .signals = signals,
					 .peer = pair[launcher.keeper == 0],
					 .grace = run->grace };
	close(pair[launcher.keeper != 0]);
	if (launcher.keeper == 0)
		keeper_main(run, shared, &launcher.watch, self);
	drop_input_and_output();
	keeper_close_inherited(&launcher.watch);
	launch(&launcher);
	*outcome = shared->job;
	if (outcome->exited)
		return 0;
	if (!shared->error.code)
		return fail(error, ERROR_SYSTEM, NULL, "the command was lost: its keeper was killed");
	*error = shared->error;
	return -1;
}
