/*
 * The keeper: the process that acquires a job's lease, starts the job, supervises it until its last
 * descendant has gone, and releases the lease. It is a subreaper, so every orphan of the job comes back to
 * it.
 *
 * A keeper works for a client: `allot run`, whose terminal the job shares (launcher.c); a sweep, which gives
 * each of its keepers task after task (detached.c); or a submitted job's record (submit/submitted.c).
 */
#pragma once

#include "base/process.h"
#include "job/change.h"
#include "job/keeper/protocol.h"
#include "job/keeper/signals.h"
#include "job/keeper/terminate.h"
#include "job/spec.h"
#include "job/use.h"
#include "lease/lease.h"
#include "lease/observe/host_samples.h"

#define FORK_REMEDY "end some processes, or raise the limit (ulimit -u)"

/* Why allot is ending a job. */
enum ending {
	ENDING_NONE,
	ENDING_TIMEOUT,
	ENDING_CANCEL,
	ENDING_OVER_BOOKING,
	ENDING_IDLE,
	ENDING_PREEMPTED,
	ENDING_STRAYED, /* onto a device that another user has leased */
	ENDING_CLEANUP, /* the command is over, and left something behind */
};

/* For an attached client it is in shared memory, so that the client can take over from a killed keeper. */
struct job {
	pid_t pid;
	int exec_error;
	nanos started_at;
	nanos timeout_at;
	enum ending ending;
	bool interrupted; /* it is being ended for its client's sake, and is not at fault */
	nanos kill_at;
	bool exited;
	int status; /* as from waitpid(2) */
	bool released;
	struct job_use use;
	uint64_t device_memory;
	/* Of the processes that the keeper has reaped: their sum, and the largest. */
	nanos reaped_cpu_time;
	uint64_t reaped_peak;
	/* As "the job ..." goes on: how it strayed, or who took its memory. Or empty. */
	char explanation[400];
};

/* What a successful command has left running. */
struct leftovers {
	nanos last_use;   /* of the devices or a CPU; at first, when the command ended */
	bool use_devices; /* as of the last check */
	nanos cpu_time;   /* likewise */
	nanos checked_at;
	bool logged;
};

/* What has joined the lease from outside the job. See joined.c. */
struct joined {
	bool is_all_left;  /* the job's own processes have gone */
	bool must_leave;   /* the lease itself is being ended */
	bool has_leases;   /* as of the last time that they were asked to */
	bool has_peers;    /* likewise. See lease/inside.h */
	bool holds_up_job; /* whose next attempt waits for the lease to end */
	bool outlasts_job; /* it was all that was left, and was not being ended */
	nanos ask_at;
	nanos seen_at; /* when it last had leases or peers */
	struct processes processes;
	nanos searched_at;
	nanos kill_at; /* 0 unless those are being ended */
	struct termination termination;
};

/* The latest warning that a person was given of a limit. */
struct warnings {
	nanos began_at; /* when the lease was granted */
	nanos deadline;
	nanos next_at;
	nanos idle_deadline;
};

/* See host.c. */
struct host_watch {
	struct host_sampler sampler;
	struct bitset cpus; /* see struct launch */
	struct bitset left_out;
	uint64_t allowance; /* the RAM that is the job's own */
	uint64_t kills;     /* see load_kills_for_memory */
	nanos victim_until; /* a failure before then is put down to such a kill */
	bool has_warned;
};

struct keeper;

/* All that a keeper knows of whom it works for. */
struct client {
	/* Gets every event of the job's wait and run. `text` may be empty. */
	void (*tell)(struct keeper *keeper, struct event event, const char *text);
	/* May change the request before each look at the queue; or NULL. */
	void (*before_look)(struct keeper *keeper);
	/* Makes and stores a change; or NULL if the job has no record. */
	int (*change)(struct keeper *keeper, struct job_change *change, struct error *error);
	int socket; /* for its commands; or -1 */

	struct lease_spec lease; /* its flags, `sweep`, `id` and `arrived_at` */
	uint32_t task;           /* the job's number among the client's, or 0 if the client has no other */
	pid_t launcher;          /* whose terminal and process group the job shares; or 0 */
	bool waits_out_trouble;  /* of allot's own, such as a full state folder */
	bool records_result;     /* and so must learn of it while others go on in the job's lease */
	bool takes_job_along;    /* when it goes, since nobody would learn of the result */
};

/* What has been asked of a job since it was accepted. It outlasts an attempt. */
struct keeper_changes {
	bool is_paused;
	struct names words; /* each item has the words of one change, into which the spec points */
	struct askers askers;
};

struct keeper {
	struct context *context;
	struct job_spec *spec;
	const struct inheritance *inheritance;
	struct client client;
	struct lease *lease;
	struct job *job;
	uid_t cancelled_by;
	uint32_t cancelled_id; /* the lease that was cancelled, which may be an outer one; or 0 */
	pid_t program; /* that has taken the lease through the library, and stands for the job; or 0 */
	struct keeper_changes changes;

	nanos asked_at;   /* when it first asked for its lease */
	uint64_t trouble; /* a hash of the latest that the client was told of */
	int signals;
	bool in_charge; /* this process is the job's parent: it reaps, keeps time and refreshes the lease */
	struct signalfd_siginfo signal;
	int stop_signal; /* while the command is stopped */
	bool launcher_is_stopped;
	unsigned interrupts;
	nanos refresh_at;
	nanos enforce_at; /* it looks for itself no sooner than this */
	bool warned_unmeasured;
	bool warned_of_unused;
	nanos active_at;             /* when it last saw that the job was not idle */
	nanos warned_of_idleness_at; /* or 0 */
	char crowded_by[200];        /* who was last seen to use memory that the job has booked; or empty */
	nanos crowding_check_at;
	nanos notices_read_until; /* of the guard */
	nanos straying_check_at;
	nanos straying_read_at; /* when it last asked the driver about that; or 0 */
	struct host_watch host;
	struct leftovers leftovers;
	struct joined joined;
	struct warnings warnings;
	struct termination termination;
};

static inline bool job_is_running(const struct job *job)
{
	return job->pid > 0 && !job->exited;
}

static inline void job_limit_time(struct job *job, nanos limit)
{
	job->timeout_at = limit < FOREVER - job->started_at ? job->started_at + limit : FOREVER;
}

static inline nanos job_time_limit(const struct job *job)
{
	return job->timeout_at == FOREVER ? FOREVER : job->timeout_at - job->started_at;
}

struct status job_status(const struct job *job);
/* What a shell would see of `allot run`. */
int job_shell_status(const struct job *job);
/* Once the job's end has been measured. `is_last` and `most_memory` are left to the client. */
struct attempt_end job_attempt_end(const struct job *job);

/* For a client's `tell`: logs the events that a person should hear of. */
void keeper_log_event(struct keeper *keeper, struct event event, const char *text);

/* Acquiring. */

enum acquired {
	ACQUIRE_FAILED = -1, /* with ERROR_BUSY if --wait ran out */
	ACQUIRED,
	ACQUIRE_CANCELLED,
	ACQUIRE_SIGNALLED,  /* by `signal`, which is to end this process once it has left the queue */
	ACQUIRE_WITHDRAWN,  /* by the client, or since the job is held */
	ACQUIRE_IMPOSSIBLE, /* for now. Only a client with other jobs to run is told so */
};

/* Makes the lease, and waits for it. Whatever the outcome, keeper_release ends it. */
enum acquired keeper_acquire(struct keeper *keeper, struct error *error);
/* Whether a failure to start the job is allot's own trouble, and not the request's fault. */
bool keeper_is_in_trouble(const struct keeper *keeper, const struct error *error);
/* Gives up the lease, tells the client why, and pauses. ACQUIRED means that it is time to ask again. */
enum acquired keeper_wait_out(struct keeper *keeper, struct error *error);

/* Changing. */

/* 0 until a job that has no record has asked for its lease. */
uint32_t keeper_job_id(const struct keeper *keeper);
/* Whether the job stays out of the queue, since it is paused or its --from has yet to come. */
bool keeper_is_held(const struct keeper *keeper);
/* Makes the change that `signal` brings, if it brings one. Returns what that means for a waiting job. */
enum acquired keeper_take_change(struct keeper *keeper);
/* Checks the options, has them stored unless `store` is NULL, and only then changes the job and its lease. */
int keeper_set(struct keeper *keeper, const struct text *asked,
	       int (*store)(struct keeper *keeper, const struct text *words, struct error *error),
	       struct error *error);

/* Starting. */

struct launch {
	struct env_changes changes;
	struct bitset cpus;     /* empty to inherit them */
	struct bitset left_out; /* those that it would have too, had others not booked them */
	bool is_near;           /* those are the ones near its devices */
	int output_fd;          /* for stdout and stderr, or -1 to inherit them */
	int lock_fd;            /* the job gets a copy, so that its lock outlives a killed keeper; or -1 */
	uint16_t port;          /* or 0 */
	const char *folder;     /* to start in; or NULL for the keeper's */
};

#define SCOPED_LAUNCH SCOPED(launch_free) struct launch
#define NO_LAUNCH ((struct launch){ .output_fd = -1, .lock_fd = -1 })

static inline void launch_free(struct launch *launch)
{
	env_free(&launch->changes);
}

/* Works out the job's variables and CPUs from its lease. */
int keeper_prepare(const struct keeper *keeper, struct launch *launch, struct error *error);
/* Fails only if no process could be made. A command that cannot be run exits with 126 or 127. */
int keeper_start(struct keeper *keeper, const struct launch *launch, const struct text *arguments,
		 struct error *error);
/* Makes this process the one that supervises the job. */
void keeper_take_charge(struct keeper *keeper);

/* Supervising. */

enum change {
	CHANGE_SIGNAL, /* see `signal` */
	CHANGE_CLIENT, /* its socket is readable */
	CHANGE_DEADLINE,
	CHANGE_STOPPED, /* see `stop_signal` */
	CHANGE_CONTINUED,
	CHANGE_EXITED, /* the command itself */
	CHANGE_ALONE,  /* no descendant is left, and nothing that has joined the lease */
};

/* Waits for a change. Meanwhile it enforces --timeout, obeys `allot cancel` and refreshes the lease. */
enum change keeper_wait(struct keeper *keeper, nanos deadline);
/* Begins to end its processes, as terminate.h says. A command that has ended keeps its status. */
void keeper_end_job(struct keeper *keeper, enum ending ending);
/* The time between the first signal and KILL. */
nanos keeper_grace(const struct keeper *keeper);
/* Ends the job for `signal`, which cancels its lease or the one that it is inside. */
void keeper_cancel(struct keeper *keeper);
/* Notes who sent such a signal, and for which lease. A change's signal names a socket, and no lease. */
void keeper_note_cancel(struct keeper *keeper);
/* Sends the descendants whichever signals are due. */
void keeper_terminate(struct keeper *keeper);

/* All but the monitor. */
struct processes keeper_descendants(const struct keeper *keeper);
/*
 * Anyone can write to the state folder, so the keeper asks the driver itself before it ends its job. The
 * empty `reading` gets what the driver said.
 */
struct usage_sample keeper_sample(const struct keeper *keeper, struct inventory *reading);
/* "task 7", or "the job". */
struct label keeper_title(const struct keeper *keeper);
/* The client's next command. That the client has gone reads as one too. */
struct command keeper_receive(struct keeper *keeper);
/* Only the job's parent signals it, since only the parent knows that the pid is still the job's. */
void keeper_obey(struct keeper *keeper, struct command command);
/* Returns when the lease is unused, or sooner for a client that `records_result`: see `outlasts_job`. */
void keeper_supervise(struct keeper *keeper);
/* Ends the lease, or leaves the queue. */
void keeper_release(struct keeper *keeper);

/* Measuring. */

/* Logs it if the lease's devices cannot give what `-m auto` or `--enforce` needs. */
void keeper_check_measurable(const struct keeper *keeper);
/* Acts on the monitor's latest sample. Returns whether the next one is of pressing interest. */
bool keeper_measure(struct keeper *keeper);
/* Samples the job's CPU time and RAM if that is due, and acts on it. */
void keeper_measure_host(struct keeper *keeper);
/* A part of keeper_measure_end. */
void keeper_measure_host_end(struct keeper *keeper, bool failed_by_itself);
/* Warns of idleness, and ends the job for it, as its --idle-timeout says. */
void keeper_check_idleness(struct keeper *keeper, const struct usage *usage);
/* Ends the job if one of its processes is on a device that another user has leased. */
void keeper_check_straying(struct keeper *keeper);
/* Logs what the guard has to say of other processes on the job's devices. */
void keeper_log_guard_notices(struct keeper *keeper);
/*
 * Once the job has ended: completes its `use` and its `explanation`. What it wrote is in that file from that
 * offset on, unless `output_fd` is -1.
 */
void keeper_measure_end(struct keeper *keeper, int output_fd, off_t from);

/* For a person at a shell: says what it has got and for how long, and later that its time is nearly up. */
void keeper_tell_of_lease(struct keeper *keeper);
void keeper_warn_of_limits(struct keeper *keeper);

/* What has joined the lease. */

/* Once no descendant is left: whether the lease is still in use. After false, nothing can join it. */
bool joined_remain(struct keeper *keeper);
/* Whether any of that is being ended. */
bool joined_are_leaving(const struct keeper *keeper);
/* Asks the inner leases to end, and sends the processes whichever signals are due. */
void joined_end(struct keeper *keeper);
/* Begins to end what has taken the lease past its booking, although the job itself keeps within that. */
void joined_enforce(struct keeper *keeper, const struct inventory *reading);
void joined_add(struct joined *joined, pid_t pid);
/* Adds the processes on the devices that are the program's or have the lease's variables. */
void joined_search(struct keeper *keeper, const struct inventory *reading);
void joined_describe(struct text *out, struct keeper *keeper);

/* Leftovers. */

/* When the ended command's descendants are first to be dealt with. */
nanos leftovers_first_deadline(struct keeper *keeper);
/* Tells of them or ends them, if it is time to. Returns when to be called again. */
nanos leftovers_check(struct keeper *keeper);

/* Stands in for a keeper that was killed, until the job under that lease has ended. */
struct status keeper_adopt(struct keeper *keeper, uint32_t lease);
