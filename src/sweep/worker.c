#include "sweep/worker.h"

#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/fds.h"
#include "base/log.h"
#include "base/screen.h"
#include "job/acquire.h"
#include "lease/lease.h"
#include "lease/private.h"
#include "sweep/input/tokens.h"
#include "sweep/leftovers.h"
#include "sweep/shell.h"

/* Above the lease's own descriptors, and like them clear of those that scripts redirect. */
#define LOWEST_LOG_FD 60

struct worker {
	const struct workshop *workshop;
	int signals;
	const char *shell;
	struct key_set devices; /* by the numbers that the sweep knows them by */
	char host[HOST_NAME_MAX + 1];
};

/* One attempt at one task. */
struct work {
	const struct worker *worker;
	const struct order *order;
	const char *line;
	struct text words; /* borrowed; empty if the line is a shell's */
	struct lease *lease;
	struct text devices;
	struct attempt attempt;
	int log_fd;
	struct job job;
	bool interrupted;
	bool told_to_end;
};

static int sweep_socket = -1; /* a global, since remarks find their way by it */

static void tell(struct news *news, const char *text)
{
	COPY(news->text, text);
	send(sweep_socket, news, offsetof(struct news, text) + strlen(news->text) + 1, MSG_NOSIGNAL);
}

static void forward_remark(const char *line)
{
	tell(&(struct news){ .kind = NEWS_REMARK }, line);
}

static void tell_refusal(const struct error *error)
{
	SCOPED_TEXT why = { 0 };

	error_format(&why, error);
	tell(&(struct news){ .kind = NEWS_REFUSED }, text_string(&why));
}

/* An order that comes while a task is under way. The end of the sweep reads as one, too. */
static struct order hear_order(const struct work *work)
{
	struct order order;

	if (recv(sweep_socket, &order, sizeof order, 0) == sizeof order)
		return order;
	close_fd(&sweep_socket);
	return (struct order){ .kind = work->worker->workshop->is_remote ? ORDER_ABANDON : ORDER_WITHDRAW };
}

static enum acquired wait_for_devices(struct work *work, struct error *error)
{
	struct acquisition acquisition = { .deadline = FOREVER, .peer = sweep_socket, .log_at = FOREVER };
	struct lease *lease = work->lease;
	enum lease_progress progress = lease_try(lease, error);
	SCOPED_TEXT wait = { 0 };
	enum acquired acquired;

	if (progress == LEASE_GRANTED || progress == LEASE_FAILED)
		return progress == LEASE_GRANTED ? ACQUIRED : ACQUIRE_FAILED;
	lease_describe_wait(&wait, lease);
	tell(&(struct news){ .kind = NEWS_WAITING },
	     progress == LEASE_STALLED ? error->cause : text_string(&wait));
	do
		acquired = acquire(lease, &acquisition, error);
	while (acquired == ACQUIRE_PEER && hear_order(work).kind == ORDER_SIGNAL);
	if (acquired == ACQUIRE_CANCELLED)
		return fail(error, ERROR_SYSTEM, NULL, "the sweep's request for devices was cancelled");
	return acquired;
}

static int record(struct work *work, bool repair, struct error *error)
{
	const struct logs *logs = work->worker->workshop->logs;
	SCOPED_TEXT line = { 0 };

	if (!logs_are_kept(logs) || work->worker->workshop->is_remote)
		return 0;
	journal_add_attempt(&line, &work->attempt);
	return logs_append(logs, &line, repair, error);
}

static int record_start(struct work *work, struct error *error)
{
	const struct order *order = work->order;
	struct logs *logs = work->worker->workshop->logs;

	FOR_EACH_BIT (i, lease_devices(work->lease)) {
		text_separate(&work->devices, ",");
		text_add(&work->devices, work->lease->context->inventory.devices[i].id);
	}
	work->attempt = (struct attempt){ .task = order->task,
					  .number = order->attempt,
					  .host = work->worker->host,
					  .devices = text_string(&work->devices),
					  .start = clock_calendar(),
					  .status.kind = STATUS_RUNNING,
					  .command = work->line };
	if (logs_are_kept(logs) &&
	    (logs_reserve(logs, order->journal_room, error) < 0 ||
	     (work->log_fd = logs_open_attempt(logs, order->task, order->attempt, error)) < 0))
		return -1;
	return record(work, false, error);
}

/* A built-in machine's CPUs are not this one's anyway. */
static void warn_about_far_devices(const struct lease *lease)
{
	static bool logged;

	FOR_EACH_BIT (i, &lease->devices) {
		if (logged || lease->context->machine.root_fd < 0 ||
		    bitset_is_empty(&lease->context->inventory.devices[i].cpus))
			continue;
		log_message("some tasks keep all of this process's CPUs, since none is near their GPU; see "
			    "'allot "
			    "topo'");
		logged = true;
	}
}

static int start(struct work *work, struct error *error)
{
	const struct terms *terms = &work->order->terms;
	struct bitset cpus = terms->bind_near ? cpus_near(work->lease) : (struct bitset){ 0 };
	SCOPED(env_free) struct env_changes changes = { 0 };
	SCOPED_TEXT words = { 0 };

	if (lease_environment(work->lease, terms->ids, &changes, error) < 0)
		return -1;
	env_set(&changes, "ALLOT_TASK", "%u", work->order->task);
	env_set(&changes, "ALLOT_ATTEMPT", "%u", work->order->attempt);
	lease_assign_port(work->lease, &changes, true);
	shell_arguments(&words, work->worker->shell, work->worker->workshop->setup, work->line, &work->words);
	if (terms->bind_near && bitset_is_empty(&cpus))
		warn_about_far_devices(work->lease);

	SCOPED_MEMORY char **environment = env_apply(&changes, environ);
	SCOPED_MEMORY char **arguments = words_as_arguments(&words);
	/* With this the log's lock outlives a killed keeper, wherever the task sends its output. */
	SCOPED_FD inherited_log __attribute__((unused)) =
		work->log_fd < 0 ? -1 : fcntl(work->log_fd, F_DUPFD, LOWEST_LOG_FD);
	struct command command = { .arguments = arguments,
				   .environment = environment,
				   .inheritance = &work->worker->workshop->inheritance,
				   .cpus = bitset_is_empty(&cpus) ? NULL : &cpus,
				   .output_fd = work->log_fd,
				   .own_group = true };

	if (!environment || !arguments)
		return fail_memory(error);
	work->job.timeout_at = deadline_after(terms->timeout);
	if (job_start(&work->job, &command, work->lease, error) < 0)
		return -1;
	if (work->job.exec_error) {
		SCOPED_TEXT why = { 0 };

		exec_describe_failure(&why, work->job.exec_error, arguments[0]);
		dprintf(work->log_fd < 0 ? STDERR_FILENO : work->log_fd, "allot: %s\n", text_string(&why));
	}
	return 0;
}

static struct status status_of(const struct work *work)
{
	const struct job *job = &work->job;

	if (job->ending == ENDING_TIMEOUT)
		return (struct status){ STATUS_TIMEOUT, 0 };
	/* A task that saves its work on TERM and exits with 0 has still not been done. */
	if (job->ending == ENDING_CANCEL)
		return (struct status){ work->interrupted ? STATUS_INTERRUPTED : STATUS_CANCELLED, 0 };
	if (WIFSIGNALED(job->status))
		return (struct status){ STATUS_SIGNALLED, WTERMSIG(job->status) };
	return (struct status){ STATUS_EXITED, WEXITSTATUS(job->status) };
}

static void interrupt(struct work *work, struct watch *watch)
{
	work->interrupted = true;
	watch_end_job(watch, work->job.exited ? ENDING_CLEANUP : ENDING_CANCEL);
}

static void obey(struct work *work, struct watch *watch, struct order order)
{
	watch->peer = sweep_socket;
	if (order.kind == ORDER_SIGNAL && !work->job.exited)
		kill(work->job.pid, order.signal);
	if (order.kind == ORDER_ABANDON)
		interrupt(work, watch);
	if (order.kind != ORDER_END)
		return;
	/* Told twice, it does not wait out the grace period. */
	if (work->told_to_end)
		work->job.kill_at = clock_now();
	work->told_to_end = true;
	interrupt(work, watch);
}

static void supervise(struct work *work)
{
	struct watch watch = { .job = &work->job,
			       .lease = work->lease,
			       .signals = work->worker->signals,
			       .peer = sweep_socket,
			       .in_charge = true,
			       .grace = work->order->terms.grace };
	struct leftovers leftovers = { .task = work->order->task, .linger = work->worker->workshop->linger };
	nanos deadline = FOREVER;

	lease_take_charge(work->lease, work->job.pid);
	for (enum event event; (event = watch_next(&watch, deadline)) != EVENT_ALONE;) {
		if (event == EVENT_PEER) {
			obey(work, &watch, hear_order(work));
		} else if (event == EVENT_SIGNAL && watch.signal.ssi_signo == SIGTERM) {
			/* A scheduler signals every process, and the task may be gone before the sweep's
			 * order comes. */
			interrupt(work, &watch);
		} else if (event == EVENT_EXITED) {
			leftovers.last_use = deadline = clock_now();
		} else if (event == EVENT_DEADLINE && status_succeeded(status_of(work))) {
			deadline = leftovers_review(&leftovers, &watch);
		} else if (event == EVENT_DEADLINE) {
			watch_end_job(&watch, ENDING_CLEANUP);
			deadline = FOREVER;
		}
	}
	/* What was left was doing the task's work, and has been cut off. */
	if (leftovers.use_devices && work->job.ending == ENDING_CLEANUP)
		work->job.ending = clock_now() >= work->job.timeout_at ? ENDING_TIMEOUT : ENDING_CANCEL;
	work->attempt.status = status_of(work);
}

/* The result is kept in memory, and the log under lock, until the journal takes it or is deleted. */
static _Noreturn void insist_on_recording(struct work *work)
{
	struct stat journal;

	fds_drop_stdio();
	close_fd(&sweep_socket);
	do
		clock_sleep(SECOND);
	while (record(work, true, &(struct error){ 0 }) < 0 &&
	       fstat(work->worker->workshop->logs->journal_fd, &journal) == 0 && journal.st_nlink > 0);
	_exit(EXIT_SUCCESS);
}

static void finish(struct work *work)
{
	struct news news = { .kind = NEWS_FINISHED, .status = work->attempt.status };
	struct error error = { 0 };

	if (work->order->halts && status_failed(news.status))
		*work->worker->workshop->closed = true;
	work->attempt.end = news.time = clock_calendar();
	news.unrecorded = record(work, false, &error) < 0;
	lease_release(work->lease);
	if (!news.unrecorded && work->log_fd >= 0)
		flock(work->log_fd, LOCK_UN);
	tell(&news, error.cause);
	if (news.unrecorded)
		insist_on_recording(work);
}

static struct bitset in_sweep_numbers(const struct work *work)
{
	const struct key_set *keys = &work->worker->devices;
	struct bitset numbers = { 0 };

	FOR_EACH_BIT (i, lease_devices(work->lease))
		for (size_t n = 0; n < keys->count; n++)
			if (keys->items[n] == device_unique_key(&work->lease->context->inventory.devices[i]))
				bitset_add(&numbers, n);
	return numbers;
}

static void attempt_task(struct work *work)
{
	const struct workshop *workshop = work->worker->workshop;
	struct error error;
	enum acquired acquired = wait_for_devices(work, &error);

	/* The wait may have been long, and the task have become a resume's. */
	if (acquired == ACQUIRED && (*workshop->closed || getppid() != workshop->sweep))
		acquired = ACQUIRE_PEER;
	if (acquired != ACQUIRED || record_start(work, &error) < 0) {
		lease_release(work->lease);
		if (acquired == ACQUIRE_PEER)
			tell(&(struct news){ .kind = NEWS_WITHDRAWN }, "");
		else
			tell_refusal(&error);
		return;
	}
	tell(&(struct news){ .kind = NEWS_STARTED,
			     .time = work->attempt.start,
			     .devices = in_sweep_numbers(work) },
	     "");
	work->attempt.status.kind = STATUS_INTERRUPTED;
	/* If the sweep is gone, a resume may have read the journal before the start was in it. */
	if (getppid() == workshop->sweep) {
		if (start(work, &error) == 0)
			supervise(work);
		else
			tell_refusal(&error);
	}
	finish(work);
}

static void serve_order(const struct worker *worker, const struct order *order, char *payload, size_t length)
{
	const struct workshop *workshop = worker->workshop;
	size_t line_size = strlen(payload) + 1;
	SCOPED(request_free) struct request request = order->terms.request;
	struct error error;

	FOR_EACH_BIT (i, &order->terms.candidates) {
		key_set_add(&request.only, worker->devices.items[i]);
		if (!bitset_has(&order->preferred, i))
			key_set_add(&request.avoided, worker->devices.items[i]);
	}

	SCOPED_LEASE lease = lease_new(workshop->context, &request, payload, LEASE_FOR_PARENT, &error);
	struct work work = { .worker = worker,
			     .order = order,
			     .line = payload,
			     .words = { .data = payload + line_size, .length = length - line_size },
			     .lease = lease,
			     .log_fd = -1 };

	attempt_task(&work);
	close_fd(&work.log_fd);
	text_free(&work.devices);
}

/* Tasks never share the sweep's stdin, which may be the list itself. */
static void detach(const struct workshop *workshop)
{
	SCOPED_FD null = open("/dev/null", O_RDONLY | O_CLOEXEC);

	setsid();
	prctl(PR_SET_NAME, "allot-keeper");
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	if (logs_are_kept(workshop->logs))
		fds_drop_stdio();
	else
		dup2(null, STDIN_FILENO);
	close_fd(&workshop->logs->owner_fd);
	context_close_state(workshop->context);
}

static _Noreturn void serve(const struct workshop *workshop, int peer)
{
	static struct {
		struct order order;
		char payload[2 * LONGEST_LINE + 4];
	} message;
	struct worker worker = { .workshop = workshop,
				 .signals = signals_block_all(),
				 .shell = shell_find() };
	ssize_t size;

	for (size_t i = 0; i < workshop->context->inventory.usable; i++)
		key_set_add(&worker.devices, device_unique_key(&workshop->context->inventory.devices[i]));
	sweep_socket = peer;
	log_divert(forward_remark);
	detach(workshop);
	gethostname(worker.host, sizeof worker.host - 1);
	while ((size = recv(sweep_socket, &message, sizeof message - 1, 0)) >= (ssize_t)sizeof message.order)
		if (message.order.kind == ORDER_TASK)
			serve_order(&worker, &message.order, message.payload, size - sizeof message.order);
	_exit(EXIT_SUCCESS);
}

int worker_start(const struct workshop *workshop, void (*forget)(void *origin), void *origin, pid_t *pid)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return -1;

	SCOPED_FD ours = pair[0];
	SCOPED_FD theirs = pair[1];

	*pid = fork();
	if (*pid == 0) {
		close_fd(&ours);
		forget(origin);
		serve(workshop, theirs);
	}
	return *pid < 0 ? -1 : move_fd(&ours);
}

int workshop_open(struct workshop *workshop, struct error *error)
{
	void *page =
		mmap(NULL, sizeof(atomic_bool), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (page == MAP_FAILED)
		return fail_errno(error, NULL, "cannot prepare the sweep");
	workshop->closed = page;
	return 0;
}

void workshop_close(struct workshop *workshop)
{
	if (workshop->closed)
		munmap(MOVE(workshop->closed), sizeof(atomic_bool));
}
