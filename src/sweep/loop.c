#include "sweep/loop.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/user.h"
#include "job/escapes.h"
#include "lease/cancel.h"
#include "lease/status.h"
#include "sweep/perform.h"
#include "sweep/progress.h"

#define MASK_CHECK_PERIOD MINUTE
#define SYNC_PERIOD SECOND
#define UNWATCHED_PERIOD (100 * MILLISECOND)
/* Once one node has answered. It leaves room for a driver's deadline, and for a site's prolog. */
#define ANSWER_TIME (2 * MINUTE)
#define SILENCE_WORTH_TELLING (10 * SECOND)

/* A signal that arrived ignored, as under nohup, stays so. */
static int listen_to_signals(void)
{
	static const int heard[] = { SIGINT,  SIGHUP,  SIGTERM, SIGQUIT,      SIGUSR1,
				     SIGUSR2, SIGPIPE, SIGCONT, SIGNAL_CANCEL };
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(heard); i++)
		if (!signal_is_ignored(heard[i]) || heard[i] == SIGNAL_CANCEL)
			sigaddset(&set, heard[i]);
	sigprocmask(SIG_BLOCK, &set, NULL);
	return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

static void give_up_node(struct sweep *sweep, size_t n)
{
	if (sweep->dispatcher.nodes[n].is_lost)
		return;
	cluster_give_up(&sweep->cluster, n);
	dispatcher_lose_node(&sweep->dispatcher, &sweep->dispatcher.nodes[n]);
}

static void note_stop_reason(struct sweep *sweep, int signal)
{
	char *reason = sweep->summary.stop_reason;
	size_t size = sizeof sweep->summary.stop_reason;

	if (sweep->cancelled_by != NO_USER)
		snprintf(reason, size, "by %s, with allot cancel", user_name(sweep->cancelled_by).text);
	else if (signal == SIGHUP)
		snprintf(reason, size, "by a hang-up of its terminal; with --detach, a sweep outlives that");
	else
		snprintf(reason, size, "by signal %d (%s)", signal, strsignal(signal));
}

static void stop_because(struct sweep *sweep, const char *reason)
{
	COPY(sweep->summary.stop_reason, reason);
	dispatcher_stop(&sweep->dispatcher, PHASE_DRAINING);
}

static void on_stop_signal(struct sweep *sweep, int signal)
{
	size_t running = sweep->dispatcher.running;
	bool gentle = signal == SIGHUP || (signal == SIGINT && !sweep->stop_signal);

	sweep->stop_signal = signal;
	note_stop_reason(sweep, signal);
	if (running > 0 && gentle)
		log_message(
			"starting nothing new, and waiting for %zu running task%s; Ctrl-C again ends them",
			running, plural(running));
	else if (running > 0)
		log_message("ending %zu running task%s", running, plural(running));
	dispatcher_stop(&sweep->dispatcher, gentle ? PHASE_DRAINING : PHASE_ENDING);
	/* TERM and KILL have been ordered, so a node that still has tasks is not listening. */
	if (!gentle && ++sweep->end_signals > 2)
		for (size_t n = 0; n < sweep->cluster.count; n++)
			give_up_node(sweep, n);
}

/* `allot cancel` repeats its request, which must not cut the grace period short. */
static void on_cancel(struct sweep *sweep, uid_t sender)
{
	if (sweep->cancelled_by != NO_USER)
		return;
	sweep->cancelled_by = sender;
	on_stop_signal(sweep, SIGTERM);
}

static void hear_signals(struct sweep *sweep)
{
	for (struct signalfd_siginfo heard; signals_read(sweep->signals, &heard);) {
		int signal = (int)heard.ssi_signo;

		if (signal_cancels(&heard, sweep->listing.record.summary.id))
			on_cancel(sweep, heard.ssi_uid);
		else if (signal == SIGUSR1 || signal == SIGUSR2)
			dispatcher_pass_signal(&sweep->dispatcher, signal);
		else if (signal == SIGCONT)
			progress_forget();
		/* A hang-up often comes twice, from the kernel and the shell, and means no more for that. */
		else if (signal != SIGPIPE && signal != SIGNAL_CANCEL &&
			 !(signal == SIGHUP && sweep->stop_signal))
			on_stop_signal(sweep, signal);
		perform_actions(sweep);
	}
}

static void hear_keeper(struct sweep *sweep, size_t slot)
{
	struct event_message message;

	if (pool_receive(&sweep->pool, slot, &message))
		dispatcher_hear(&sweep->dispatcher, sweep->dispatcher.nodes, slot, &message, clock_now());
	else
		dispatcher_lose_keeper(&sweep->dispatcher, sweep->dispatcher.nodes, slot, clock_now());
	perform_actions(sweep);
}

/* A write error ends the tasks, as it would if they ran here and wrote to stdout themselves. */
static void pass_output(struct sweep *sweep, const struct message *output)
{
	struct error error;

	if (text_write(&(struct text){ .data = (char *)output->body, .length = output->size },
		       STDOUT_FILENO) == 0 ||
	    sweep->dispatcher.phase == PHASE_ENDING)
		return;
	fail_errno(&error, NULL, "cannot write the tasks' output");
	perform_failure(sweep, &error);
	dispatcher_stop(&sweep->dispatcher, PHASE_ENDING);
}

/* False if the node is not to be relied on any more. */
static bool hear_message(struct sweep *sweep, struct node *node, const struct message *message)
{
	struct event_message event;

	if (message->kind == MESSAGE_OUTPUT)
		pass_output(sweep, message);
	else if (message->kind != MESSAGE_EVENT)
		perform_log_once(sweep, node, message->body);
	else if (message->number < node->slot_count && message->size == 0)
		dispatcher_lose_keeper(&sweep->dispatcher, node, message->number, clock_now());
	else if (message->number < node->slot_count && event_parse(&event, message->body, message->size))
		dispatcher_hear(&sweep->dispatcher, node, message->number, &event, clock_now());
	else
		return false;
	perform_actions(sweep);
	return true;
}

static void hear_agent(struct sweep *sweep, size_t n)
{
	struct node *node = &sweep->dispatcher.nodes[n];
	struct message message;
	int result = cluster_fill(&sweep->cluster, n);

	while (result >= 0 && (result = cluster_take(&sweep->cluster, n, &message)) > 0)
		result = hear_message(sweep, node, &message) ? 0 : -1;
	if (result < 0) {
		cluster_hang_up(&sweep->cluster, n);
		dispatcher_lose_node(&sweep->dispatcher, node);
		perform_actions(sweep);
	}
}

static void hear_srun(struct sweep *sweep)
{
	struct wire *errors = &sweep->cluster.errors;

	if (!wire_fill(errors))
		wire_close(errors);
	for (struct message line; wire_take(errors, &line);)
		perform_log_once(sweep, NULL, line.body);
}

static int wait_for_events(struct sweep *sweep, int input, nanos deadline, struct error *error)
{
	enum {
		SIGNALS,
		INPUT,
		OUTPUT,
		SRUN,
		PEERS
	};
	bool is_remote = sweep->options->slurm;
	size_t count = is_remote ? sweep->cluster.count : sweep->pool.count;
	SCOPED_MEMORY struct pollfd *sources = calloc(PEERS + count, sizeof *sources);

	if (!sources)
		return fail_memory(error);
	sources[SIGNALS] = (struct pollfd){ .fd = sweep->signals, .events = POLLIN };
	sources[INPUT] = (struct pollfd){ .fd = input, .events = POLLIN };
	sources[OUTPUT] =
		(struct pollfd){ .fd = sweep->watches_output && sweep->dispatcher.phase == PHASE_DISPATCHING
					       ? STDOUT_FILENO
					       : -1 };
	sources[SRUN] = (struct pollfd){ .fd = sweep->cluster.errors.in, .events = POLLIN };
	if (is_remote)
		cluster_prepare_poll(&sweep->cluster, sources + PEERS);
	else
		pool_prepare_poll(&sweep->pool, sources + PEERS);
	poll(sources, PEERS + count, poll_timeout(deadline));
	if (sources[OUTPUT].revents)
		stop_because(sweep, "since nobody reads its output any more");
	if (sources[SRUN].revents)
		hear_srun(sweep);
	/* Events first, so that the answer to a signal counts every task that had started before it. */
	for (size_t i = 0; i < count; i++)
		if (sources[PEERS + i].revents & ~POLLOUT)
			(is_remote ? hear_agent : hear_keeper)(sweep, i);
	if (sources[SIGNALS].revents)
		hear_signals(sweep);
	return 0;
}

static void leave_out_node(struct sweep *sweep, size_t n)
{
	const struct agent_link *agent = &sweep->cluster.agents[n];

	log_message("going on without %s: %s", agent->node, cluster_explain_silence(agent));
	give_up_node(sweep, n);
}

/* A step that Slurm keeps pending while it starts the others may stay so until the job ends. */
static void review_silent_nodes(struct sweep *sweep)
{
	struct cluster *cluster = &sweep->cluster;
	bool can_start = cluster_any_answered(cluster);

	cluster_check_steps(cluster);
	for (size_t n = 0; can_start && n < cluster->count; n++)
		if (cluster->agents[n].is_awaited && cluster->agents[n].step == STEP_PENDING)
			leave_out_node(sweep, n);

	const struct agent_link *awaited = cluster_first_awaited(cluster);

	if (awaited)
		log_message("waiting for %s to answer: %s", awaited->node, cluster_explain_silence(awaited));
}

int loop_await_agents(struct sweep *sweep, struct error *error)
{
	struct cluster *cluster = &sweep->cluster;
	nanos review_at = FOREVER;
	nanos deadline = FOREVER;

	for (size_t before = 0, awaited;
	     (awaited = cluster_count_awaited(cluster)) > 0 && clock_now() < deadline; before = awaited) {
		if (deadline == FOREVER && cluster_any_answered(cluster))
			deadline = deadline_after(ANSWER_TIME);
		/* Slurm starts a large job's steps in batches, so silence counts from the last answer. */
		if (awaited != before)
			review_at = deadline_after(SILENCE_WORTH_TELLING);
		if (sweep->dispatcher.phase != PHASE_DISPATCHING)
			return fail(error, ERROR_SYSTEM, NULL, "stopped while waiting for %s to answer",
				    cluster_first_awaited(cluster)->node);
		if (clock_now() >= review_at) {
			review_silent_nodes(sweep);
			review_at = FOREVER;
		} else if (wait_for_events(sweep, -1, MIN(deadline, review_at), error) < 0) {
			return -1;
		}
	}
	for (size_t n = 0; n < cluster->count; n++)
		if (cluster->agents[n].is_awaited)
			leave_out_node(sweep, n);
	perform_actions(sweep);
	if (cluster_any_answered(cluster))
		return 0;
	return fail(error, ERROR_SYSTEM,
		    "if nothing above says why, see that allot is at the same path on every node",
		    "no node of the allocation is left");
}

static void find_profile(struct sweep *sweep, struct task *task)
{
	struct job_spec spec = task_spec(task);

	profile_file_load(&sweep->profile_file, &sweep->dispatcher.profiles, &sweep->context->machine);
	task->keys = profile_file_keys(&sweep->profile_file, &spec);
}

static void add_task(struct sweep *sweep, struct task *task)
{
	const char *warning = escape_warning(task->line);

	if (warning)
		perform_log_once(sweep, NULL, warning);
	if (task->group->spec.request.is_auto)
		find_profile(sweep, task);
	dispatcher_add_task(&sweep->dispatcher, task);
}

enum next loop_take_task(struct sweep *sweep, struct error *error)
{
	struct task *task;
	enum next result = intake_next(&sweep->intake, &task, error);

	if (result == NEXT_READY && task) {
		sweep_folder_record_task(&sweep->folder, &sweep->intake, task);
		add_task(sweep, task);
	}
	if (result == NEXT_END && sweep->intake.total > 0)
		sweep_folder_record_dropped(&sweep->folder, &sweep->intake.history);
	return result;
}

static bool stage_has_ended(const struct sweep *sweep)
{
	return sweep->intake.held && sweep->dispatcher.phase == PHASE_DISPATCHING &&
	       dispatcher_is_idle(&sweep->dispatcher);
}

static void begin_stage(struct sweep *sweep)
{
	if (sweep->summary.succeeded == sweep->dispatcher.added_count)
		add_task(sweep, MOVE(sweep->intake.held));
	else
		stop_because(sweep,
			     "at '" WAIT_DIRECTIVE "', since not all of the tasks before it succeeded");
}

static void read_ahead(struct sweep *sweep)
{
	struct dispatcher *dispatcher = &sweep->dispatcher;
	enum next result = NEXT_READY;
	struct error error;

	if (stage_has_ended(sweep))
		begin_stage(sweep);
	while (result == NEXT_READY && !sweep->intake.has_ended && !sweep->intake.held &&
	       dispatcher_wants_task(dispatcher))
		result = loop_take_task(sweep, &error);
	/* The tasks before a pipe's bad line all still run, so that the outcome does not depend on timing. */
	if (result == NEXT_FAILED) {
		log_error(&error);
		dispatcher->failure = dispatcher->failure ?: error.code;
	}
}

static void check_unwatched(struct sweep *sweep)
{
	struct dispatcher *dispatcher = &sweep->dispatcher;

	for (struct task *task = dispatcher->unwatched, *next; task; task = next) {
		struct status status = sweep_folder_status_of(&sweep->folder, task, dispatcher->unwatched,
							      &sweep->intake.history);

		next = task->next;
		if (status.kind != STATUS_RUNNING)
			dispatcher_take_result(dispatcher, task, status);
		else if (task->inherited)
			perform_log_once(sweep, NULL,
					 "tasks of an earlier sweep are still running, "
					 "and their results will be taken");
	}
	perform_actions(sweep);
}

/* Does all that can be done without waiting, and returns when more will be due. */
static nanos advance(struct sweep *sweep)
{
	struct dispatcher *dispatcher = &sweep->dispatcher;
	nanos now = clock_now();

	read_ahead(sweep);
	check_unwatched(sweep);
	while (dispatcher_dispatch(dispatcher, now)) {
		perform_actions(sweep);
		read_ahead(sweep);
	}

	nanos deadline = dispatcher_tick(dispatcher, now);

	/* What it has just done may have made room for a task. */
	if (dispatcher->action_count > 0 || stage_has_ended(sweep))
		deadline = now;
	perform_actions(sweep);
	return dispatcher->unwatched ? MIN(deadline, now + UNWATCHED_PERIOD) : deadline;
}

static bool is_over(const struct sweep *sweep)
{
	return dispatcher_is_idle(&sweep->dispatcher) &&
	       (sweep->intake.has_ended || sweep->dispatcher.phase != PHASE_DISPATCHING);
}

static void stop_keepers(struct sweep *sweep)
{
	const struct node *here = sweep->dispatcher.nodes;

	pool_hang_up(&sweep->pool);
	for (size_t slot = 0; slot < sweep->pool.count; slot++)
		if (here->slots[slot].state == SLOT_IDLE)
			pool_await_exit(&sweep->pool, slot);
}

static void tell_of_mask(struct sweep *sweep)
{
	const struct dispatcher *dispatcher = &sweep->dispatcher;
	const struct node *node = dispatcher->nodes;
	bool lacks_room = dispatcher->fresh && dispatcher->asking == 0 && dispatcher->running > 0 &&
			  dispatcher->running != dispatcher->most_at_once;
	SCOPED_TEXT masked = { 0 };

	if (!node || !(node->wait || lacks_room) || node_is_remote(node) ||
	    clock_now() < sweep->mask_check_at)
		return;
	sweep->mask_check_at = deadline_after(MASK_CHECK_PERIOD);
	if (sweep->context->inventory.count > sweep->context->inventory.usable &&
	    context_read_leases(sweep->context, &(struct error){ 0 }) == 0 &&
	    describe_masked_free(&masked, sweep->context)) {
		log_line(text_string(&masked));
		sweep->mask_check_at = FOREVER;
	}
}

static bool is_pipe(int fd)
{
	struct stat status;

	return fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode);
}

/* Returns when it is next due. */
static nanos sync_journal(struct sweep *sweep)
{
	struct error error;

	if (!logs_are_kept(&sweep->folder.logs))
		return FOREVER;
	if (clock_now() >= sweep->sync_at) {
		if (logs_sync(&sweep->folder.logs, &error) < 0 && !sweep->dispatcher.failure) {
			perform_failure(sweep, &error);
			return 0;
		}
		sweep->sync_at = deadline_after(SYNC_PERIOD);
	}
	return sweep->sync_at;
}

int loop_run(struct sweep *sweep, struct error *error)
{
	const struct intake *intake = &sweep->intake;
	struct dispatcher *dispatcher = &sweep->dispatcher;
	int result = 0;

	dispatcher->started_at = clock_now();
	sweep->watches_output = !dispatcher->keeps_logs && is_pipe(STDOUT_FILENO);
	sweep->signals = listen_to_signals();
	if (sweep->signals < 0)
		return fail_errno(error, NULL, "cannot prepare the sweep");
	/* Tasks with no logs, and a list that is being typed, need the terminal themselves. */
	if (dispatcher->keeps_logs && !isatty(intake->source->fd))
		progress_begin();
	for (nanos deadline = advance(sweep); result == 0 && !is_over(sweep); deadline = advance(sweep)) {
		int input = intake->is_dry && dispatcher_wants_task(dispatcher) ? intake->source->fd : -1;
		nanos redraw_at = progress_update(&(struct progress){ dispatcher, intake, &sweep->summary });
		nanos update_at = listing_update(sweep);
		nanos sync_at = sync_journal(sweep);

		tell_of_mask(sweep);
		result = wait_for_events(sweep, input, MIN(MIN(deadline, sync_at), MIN(redraw_at, update_at)),
					 error);
	}
	progress_end();
	stop_keepers(sweep);
	dispatcher_give_up_rest(dispatcher);
	perform_actions(sweep);
	return result;
}
