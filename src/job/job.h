/* Starting a command under a lease, and watching it until its last descendant has gone. */
#pragma once

#include "job/signals.h"
#include "lease/cancel.h"
#include "lease/lease.h"

/* Why allot is ending a job. */
enum ending {
	ENDING_NONE,
	ENDING_TIMEOUT,
	ENDING_CANCEL,
	ENDING_CLEANUP, /* the command is over, and left something behind */
};

/* It lives in shared memory where a launcher must be able to take over from a keeper that was killed. */
struct job {
	pid_t pid;
	int exec_error;
	nanos timeout_at;
	enum ending ending;
	nanos kill_at;
	bool exited;
	int status; /* as from waitpid(2) */
	bool released;
};

static inline bool job_is_running(const struct job *job)
{
	return job->pid > 0 && !job->exited;
}

struct command {
	char *const *arguments;
	char *const *environment;
	const struct inheritance *inheritance;
	const struct bitset *cpus; /* or NULL to inherit them */
	int output_fd;             /* for stdout and stderr, or -1 to inherit them */
	bool own_group;
};

/* The CPUs near the lease's devices, within those inherited. Empty if there are none. */
struct bitset cpus_near(const struct lease *lease);
/* Fails only if no process could be made. A command that cannot be run exits with 126 or 127. */
int job_start(struct job *job, const struct command *command, const struct lease *lease, struct error *error);

/* Returns only if the command cannot be run, with the errno that a shell would give. */
int exec_command(char *const *arguments, char *const *environment);
int exec_exit_status(int failure);
void exec_describe_failure(struct text *out, int failure, const char *program);

enum event {
	EVENT_SIGNAL, /* see `signal` */
	EVENT_PEER,   /* the peer's descriptor is readable */
	EVENT_DEADLINE,
	EVENT_STOPPED, /* see `stop_signal` */
	EVENT_CONTINUED,
	EVENT_EXITED, /* the command itself */
	EVENT_ALONE,  /* no descendant is left */
};

struct watch {
	struct job *job;
	struct lease *lease;
	int signals;
	int peer;       /* or -1 */
	bool in_charge; /* this process is the job's parent: it reaps, keeps time and tends the lease */
	nanos grace;

	struct signalfd_siginfo signal;
	int stop_signal; /* while the command is stopped */
	nanos tend_at;
};

enum event watch_next(struct watch *watch, nanos deadline);
/* TERM for every descendant now, and KILL after the grace period. */
void watch_end_job(struct watch *watch, enum ending ending);
