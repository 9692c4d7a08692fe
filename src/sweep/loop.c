/* The sweep's one loop. It starts no task and asks no driver itself, so it is always ready for a signal. */
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/log.h"
#include "sweep/cluster/cluster.h"
#include "sweep/progress.h"

#define ADOPTED_PERIOD (100 * MILLISECOND)
/* When one of the sweep's own tasks has just ended, its request is about to be met, whatever --wait says. */
#define HANDOVER_TIME (2 * SECOND)

static bool is_new_remark(struct sweep *sweep, const char *sentence)
{
	struct names *remarks = &sweep->remarks;

	if (names_has(remarks, sentence))
		return false;
	if (remarks->count < 100)
		names_add(remarks, sentence, SIZE_MAX);
	return true;
}

void sweep_remark_once(struct sweep *sweep, const char *sentence)
{
	if (is_new_remark(sweep, sentence))
		log_line(sentence);
}

void sweep_pass_remark(struct sweep *sweep, const struct node *node, const char *line)
{
	line = after_prefix(line, "allot: ") ?: line;

	SCOPED_MEMORY char *sentence = strndup(line, strcspn(line, "\n"));

	if (sentence && *sentence && is_new_remark(sweep, sentence))
		log_message("%s%s%s", node->name, node_is_remote(node) ? ": " : "", sentence);
}

static void tell_workers(const struct sweep *sweep, enum order_kind kind, int signal)
{
	struct order order = { .kind = kind, .signal = signal };

	FOR_EACH_NODE (node, sweep)
		FOR_EACH_SLOT (slot, node)
			if (slot->task)
				sweep_order(node, slot, &order, NULL);
}

void sweep_stop(struct sweep *sweep, enum phase phase)
{
	sweep->phase = MAX(sweep->phase, phase);
	*sweep->workshop.closed = true;
	cluster_tell(sweep, MESSAGE_CLOSE, 0, NULL, 0);
	tell_workers(sweep, phase == PHASE_ENDING ? ORDER_END : ORDER_WITHDRAW, 0);
}

void sweep_fail(struct sweep *sweep, enum error_code code, const char *why)
{
	if (why)
		sweep_remark_once(sweep, why);
	sweep->failure = sweep->failure ?: code;
	sweep_stop(sweep, PHASE_DRAINING);
}

void sweep_fail_with(struct sweep *sweep, const struct error *error)
{
	SCOPED_TEXT why = { 0 };

	error_format(&why, error);
	sweep_fail(sweep, error->code, text_string(&why));
}

/* A signal that arrived ignored, as under nohup, stays so. */
static int listen_to_signals(void)
{
	static const int heard[] = { SIGINT, SIGHUP, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGPIPE, SIGCONT };
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(heard); i++)
		if (!signal_is_ignored(heard[i]))
			sigaddset(&set, heard[i]);
	sigprocmask(SIG_BLOCK, &set, NULL);
	return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

static void on_signal(struct sweep *sweep, int signal)
{
	/* A hang-up often comes twice, from the kernel and the shell, and means no more for that. */
	bool gentle = signal == SIGHUP || (signal == SIGINT && !sweep->stop_signal);

	if (signal == SIGUSR1 || signal == SIGUSR2)
		tell_workers(sweep, ORDER_SIGNAL, signal);
	if (signal == SIGCONT)
		progress_forget();
	if (signal == SIGUSR1 || signal == SIGUSR2 || signal == SIGCONT || signal == SIGPIPE ||
	    (signal == SIGHUP && sweep->stop_signal))
		return;
	sweep->stop_signal = signal;
	if (sweep->running > 0 && gentle)
		log_message(
			"starting nothing new, and waiting for %zu running task%s; Ctrl-C again ends them",
			sweep->running, plural(sweep->running));
	else if (sweep->running > 0)
		log_message("ending %zu running task%s", sweep->running, plural(sweep->running));
	sweep_stop(sweep, gentle ? PHASE_DRAINING : PHASE_ENDING);
	/* TERM and KILL have been ordered, so a node that still has tasks is not listening. */
	if (!gentle && ++sweep->times_told_to_end > 2 && sweep_is_remote(sweep))
		FOR_EACH_NODE (node, sweep)
			cluster_give_up(sweep, node);
}

void sweep_hear_signals(struct sweep *sweep)
{
	for (struct signalfd_siginfo signal; signals_read(sweep->signals, &signal);)
		on_signal(sweep, (int)signal.ssi_signo);
}

static bool is_over(const struct sweep *sweep)
{
	if (sweep->running + sweep->asking > 0)
		return false;
	return sweep->phase != PHASE_DEALING ||
	       (sweep->source_ended && !sweep->fresh && !sweep->retries && !sweep->adopted);
}

static void hear_worker(struct sweep *sweep, struct slot *slot)
{
	struct news news;
	bool is_gone = recv(slot->socket, &news, sizeof news, 0) <= 0;

	if (is_gone) {
		close_fd(&slot->socket);
		waitpid(slot->pid, NULL, 0);
	}
	sweep_hear(sweep, sweep->nodes, slot, is_gone ? NULL : &news);
}

static int wait_for_events(struct sweep *sweep, nanos deadline, struct error *error)
{
	bool is_remote = sweep_is_remote(sweep);
	size_t count = is_remote ? sweep->node_count + 1 : sweep->nodes->slot_count;
	SCOPED_MEMORY struct pollfd *sources = calloc(count + 2, sizeof *sources);
	bool wants_input = sweep->source_is_dry && sweep->phase == PHASE_DEALING;

	if (!sources)
		return fail_memory(error);
	sources[0] = (struct pollfd){ .fd = sweep->signals, .events = POLLIN };
	sources[1] = (struct pollfd){ .fd = wants_input ? sweep->source->fd : -1, .events = POLLIN };
	if (is_remote)
		cluster_prepare_poll(sweep, sources + 2);
	for (size_t i = 0; !is_remote && i < count; i++)
		sources[2 + i] = (struct pollfd){ .fd = sweep->nodes->slots[i].socket, .events = POLLIN };
	poll(sources, count + 2, poll_timeout(deadline));
	/* News first, so that the answer to a signal counts every task that had started before it. */
	if (is_remote)
		cluster_hear(sweep, sources + 2);
	for (size_t i = 0; !is_remote && i < count; i++)
		if (sources[2 + i].revents)
			hear_worker(sweep, &sweep->nodes->slots[i]);
	if (sources[0].revents)
		sweep_hear_signals(sweep);
	return 0;
}

/* One of them, if every request that is out has had to wait. */
static const struct node *waiting_node(const struct sweep *sweep)
{
	const struct node *waiting = NULL;

	FOR_EACH_NODE (node, sweep) {
		if (node_is_asking(node) && !node->asking.wait[0])
			return NULL;
		waiting = node_is_asking(node) ? node : waiting;
	}
	return waiting;
}

/* Time counts against --wait only while none of the sweep's tasks is running. Returns when to look again. */
static nanos mind_wait(struct sweep *sweep)
{
	const struct node *node = sweep->running == 0 ? waiting_node(sweep) : NULL;

	if (!node || sweep->phase != PHASE_DEALING)
		return FOREVER;

	nanos patience = node->slots[node->asking.slot].task->terms.wait;
	bool may_soon_start = sweep->behind_own || sweep->asking < sweep->node_count;
	const char *on = node_is_remote(node) ? ", on " : "";
	nanos now = clock_now();

	sweep->stalled_at = sweep->stalled_at ?: now + (may_soon_start ? HANDOVER_TIME : 0);
	if (now < sweep->stalled_at)
		return sweep->stalled_at;
	if (now - sweep->stalled_at >= patience) {
		log_message("gave up waiting (--wait) for %s%s%s", node->asking.wait, on, node->name);
		sweep_fail(sweep, ERROR_BUSY, NULL);
		return FOREVER;
	}
	if (!sweep->said_wait)
		log_message("waiting for %s%s%s", node->asking.wait, on, node->name);
	sweep->said_wait = true;
	return patience == FOREVER ? FOREVER : sweep->stalled_at + patience;
}

static void act(struct sweep *sweep)
{
	if (sweep->phase == PHASE_DEALING)
		sweep_read_ahead(sweep);
	sweep_check_adopted(sweep);
	while (sweep->phase == PHASE_DEALING && sweep_deal(sweep))
		sweep_read_ahead(sweep);
}

static void dismiss_workers(struct sweep *sweep)
{
	FOR_EACH_SLOT (slot, sweep->nodes)
		if (slot->socket >= 0)
			shutdown(slot->socket, SHUT_WR);
	FOR_EACH_SLOT (slot, sweep->nodes)
		if (slot->socket >= 0 && !slot->task)
			waitpid(slot->pid, NULL, 0);
}

static void sum_up(struct sweep *sweep)
{
	struct summary *summary = &sweep->summary;

	for (const struct task *task = sweep->retries; task; task = task->next)
		if (status_failed(task->last_failure))
			sweep_count_failure(sweep, task);
	summary_sort(summary);
	summary->elapsed = clock_now() - sweep->started_at;
	summary->running = tasks_count(sweep->adopted);
	summary->cut_short = sweep->total == UNKNOWN;
	summary->unfinished = (summary->cut_short ? sweep->position : sweep->total) - summary_total(summary);
}

int sweep_stay_here(struct sweep *sweep, struct error *error)
{
	struct node *node = APPEND(sweep->nodes, sweep->node_count);

	return node ? node_describe(node, &sweep->workshop.context->inventory, error) : fail_memory(error);
}

int sweep_run(struct sweep *sweep, struct error *error)
{
	int result = 0;

	sweep->signals = listen_to_signals();
	sweep->health.devices = calloc(sweep_device_count(sweep) + 1, sizeof *sweep->health.devices);
	if (sweep->signals < 0 || !sweep->health.devices)
		return fail_errno(error, NULL, "cannot prepare the sweep");
	if (workshop_open(&sweep->workshop, error) < 0)
		return -1;
	sweep->started_at = clock_now();
	progress_begin(sweep);
	for (act(sweep); result == 0 && !is_over(sweep); act(sweep)) {
		nanos deadline = sweep->adopted ? deadline_after(ADOPTED_PERIOD) : mind_wait(sweep);
		nanos move_at = sweep_move_waiters(sweep);
		nanos redraw_at = progress_update(sweep);

		result = wait_for_events(sweep, MIN(MIN(deadline, move_at), redraw_at), error);
	}
	progress_end();
	dismiss_workers(sweep);
	sum_up(sweep);
	cluster_dismiss(sweep);
	return result;
}

static void free_tasks(struct task *list)
{
	for (struct task *next; list; list = next) {
		next = list->next;
		free(list);
	}
}

void sweep_free(struct sweep *sweep)
{
	cluster_dismiss(sweep);
	FOR_EACH_NODE (node, sweep)
		node_free(node);
	free_tasks(sweep->fresh);
	free_tasks(sweep->retries);
	free_tasks(sweep->adopted);
	close_fd(&sweep->signals);
	workshop_close(&sweep->workshop);
	free(sweep->late_results);
	free(sweep->nodes);
	free(sweep->health.devices);
	names_free(&sweep->remarks);
	summary_free(&sweep->summary);
	history_free(&sweep->history);
	journal_close(&sweep->journal);
	source_close(&sweep->source);
}
