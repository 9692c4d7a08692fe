/* What the sweep makes of its workers' news. */
#include "base/log.h"
#include "sweep/sweep.h"

/* A task that takes its node down with it must not be given them all. */
#define MOST_NODES_LOST 3

static void book(struct sweep *sweep, struct node *node, const struct slot *slot, int sign)
{
	const struct request *request = &slot->task->terms.request;

	FOR_EACH_BIT (i, &slot->devices) {
		struct node_device *device = node_device(node, i);

		device->booked += sign * share_needed(request->share, request->memory, device->memory);
	}
	sweep->journal_room += sign * task_journal_room(slot->task);
	sweep->running += sign;
	node->running += sign;
}

/* Appending from several machines is not safe, so the sweep records for the workers of other nodes. */
static void record(struct sweep *sweep, const struct node *node, const struct slot *slot,
		   struct status status, nanos end)
{
	SCOPED_TEXT devices = { 0 };
	SCOPED_TEXT line = { 0 };
	struct error error;

	if (!node_is_remote(node) || !logs_are_kept(sweep->workshop.logs))
		return;
	FOR_EACH_BIT (i, &slot->devices) {
		text_separate(&devices, ",");
		text_add(&devices, node_device(node, i)->id);
	}
	journal_add_attempt(&line, &(struct attempt){ .task = slot->task->number,
						      .number = slot->task->attempts,
						      .host = node->name,
						      .devices = text_string(&devices),
						      .start = slot->calendar_start,
						      .end = end,
						      .status = status,
						      .command = slot->task->payload });
	if (logs_append(sweep->workshop.logs, &line, sweep->failure, &error) < 0)
		sweep_fail_with(sweep, &error);
}

static void stop_asking(struct sweep *sweep, struct node *node)
{
	node->asking = NOT_ASKING;
	sweep->asking--;
}

static void on_started(struct sweep *sweep, struct node *node, struct slot *slot, const struct news *news)
{
	slot->started = true;
	slot->started_at = clock_now();
	slot->calendar_start = news->time;
	slot->devices = node_sweep_numbers(node, &news->devices);
	slot->task->attempts++;
	book(sweep, node, slot, 1);
	bitset_unite(&sweep->served, &slot->devices);
	stop_asking(sweep, node);
	sweep->stalled_at = 0;
	record(sweep, node, slot, (struct status){ STATUS_RUNNING, 0 }, 0);
}

static void warn_about_setting_aside(const struct sweep *sweep, const struct bitset *condemned)
{
	FOR_EACH_NODE (node, sweep) {
		struct bitset own = node_own_numbers(node, condemned);

		FOR_EACH_BIT (i, &own)
			log_message("GPU %d (%s)%s%s is set aside: %d tasks failed on it and then succeeded "
				    "elsewhere",
				    i, node->devices[i].id, node_is_remote(node) ? " of " : "", node->name,
				    FAILURES_IN_A_ROW);
	}
}

static void judge_devices(struct sweep *sweep, struct task *task, const struct bitset *devices,
			  bool succeeded, bool will_retry)
{
	struct bitset condemned = health_note(&sweep->health, &task->track, devices, succeeded, will_retry);

	if (!bitset_is_empty(&condemned))
		warn_about_setting_aside(sweep, &condemned);
	FOR_EACH_BIT (i, devices)
		if (!succeeded && task->terms.retries == 0 &&
		    sweep->health.devices[i].streak == 4 * FAILURES_IN_A_ROW &&
		    bitset_count(&task->terms.candidates) > task->terms.count)
			sweep_remark_once(sweep, "tasks keep failing on one GPU; with --retries 1, allot "
						 "tries them on another, and sets a bad one aside");
}

void sweep_count_failure(struct sweep *sweep, const struct task *task)
{
	summary_add_failure(&sweep->summary, &(struct attempt){ .task = task->number,
								.number = task->attempts,
								.status = task->last_failure,
								.command = task->payload });
}

void sweep_conclude(struct sweep *sweep, struct task *task, struct status status,
		    const struct bitset *devices)
{
	bool failed = status_failed(status);
	bool will_retry = failed && status.kind != STATUS_CANCELLED &&
			  task->retries_used < task->terms.retries && sweep->phase == PHASE_DEALING;
	SCOPED_TEXT how = { 0 };

	if (failed || status_succeeded(status))
		judge_devices(sweep, task, devices, !failed, will_retry);
	sweep->summary.succeeded += status_succeeded(status);
	if (failed) {
		task->last_failure = status;
		status_describe(&how, status);
		log_message("task %u failed (%s)%s", task->number, text_string(&how),
			    will_retry ? "; it will be tried again" : "");
	}
	if (will_retry) {
		task->retries_used++;
		tasks_append(&sweep->retries, task);
		return;
	}
	if (failed)
		sweep_count_failure(sweep, task);
	if (failed && sweep->halt && sweep->phase == PHASE_DEALING) {
		log_message("starting nothing new (--halt)");
		sweep_stop(sweep, PHASE_DRAINING);
	}
	free(task);
}

static struct task *vacate(struct sweep *sweep, struct node *node, struct slot *slot)
{
	if (slot->started)
		book(sweep, node, slot, -1);
	else
		stop_asking(sweep, node);
	slot->started = false;
	return MOVE(slot->task);
}

void sweep_run_elsewhere(struct sweep *sweep, struct task *task, struct status status)
{
	/* A copy is for one device, which has gone. */
	if (sweep->each)
		task->terms.retries = task->retries_used;
	task->last_failure = status;
	if (sweep->phase == PHASE_DEALING && !sweep->each && ++task->nodes_lost < MOST_NODES_LOST)
		tasks_append(&sweep->retries, task);
	else
		sweep_conclude(sweep, task, status, &(struct bitset){ 0 });
}

static void on_finished(struct sweep *sweep, struct node *node, struct slot *slot, const struct news *news)
{
	record(sweep, node, slot, news->status, news->time);
	if (news->unrecorded) {
		log_message("the result of task %u (%s) is held by process %d until there is room for it",
			    slot->task->number, status_word(news->status).text, slot->pid);
		sweep_fail(sweep, ERROR_SYSTEM, news->text);
		close_fd(&slot->socket);
	}
	if (node_is_remote(node) && news->status.kind == STATUS_INTERRUPTED)
		sweep_run_elsewhere(sweep, vacate(sweep, node, slot), news->status);
	else
		sweep_conclude(sweep, vacate(sweep, node, slot), news->status, &slot->devices);
}

static void on_worker_gone(struct sweep *sweep, struct node *node, struct slot *slot)
{
	bool had_started = slot->started;
	struct task *task = vacate(sweep, node, slot);

	if (!had_started) {
		tasks_append(&sweep->retries, task);
		return;
	}
	log_message("the keeper of task %u was killed, so its result will be unknown", task->number);
	if (logs_are_kept(sweep->workshop.logs)) {
		tasks_append(&sweep->adopted, task);
		return;
	}
	if (node_is_remote(node)) {
		sweep_run_elsewhere(sweep, task, (struct status){ STATUS_LOST, 0 });
		return;
	}
	/* With no log to tell when it has ended, a retry might run beside it. */
	task->terms.retries = 0;
	sweep_conclude(sweep, task, (struct status){ STATUS_LOST, 0 }, &(struct bitset){ 0 });
}

void sweep_lose_node(struct sweep *sweep, struct node *node)
{
	struct status status = { sweep->phase == PHASE_ENDING ? STATUS_INTERRUPTED : STATUS_LOST, 0 };

	node->is_lost = true;
	if (sweep->phase == PHASE_DEALING && node->running > 0 && !sweep->each)
		log_message("lost node %s; its %zu running task%s will run elsewhere", node->name,
			    node->running, plural(node->running));
	else if (sweep->phase != PHASE_ENDING)
		log_message("lost node %s", node->name);
	FOR_EACH_SLOT (slot, node) {
		if (slot->started) {
			record(sweep, node, slot, status, clock_calendar());
			sweep_run_elsewhere(sweep, vacate(sweep, node, slot), status);
		} else if (slot->task && sweep->each) {
			free(vacate(sweep, node, slot));
		} else if (slot->task) {
			tasks_append(&sweep->retries, vacate(sweep, node, slot));
		}
	}
}

static void on_refused(struct sweep *sweep, struct node *node, const struct news *news)
{
	if (news->kind == NEWS_CROWDED && node->running > 0) {
		node->most_running = node->running;
		return;
	}
	sweep_pass_remark(sweep, node, news->text);
	if (!node_is_remote(node))
		sweep_fail(sweep, ERROR_SYSTEM, NULL);
	else if (!node->is_retired)
		log_message("%s gets no more tasks", node->name);
	node->is_retired = node_is_remote(node);
}

void sweep_hear(struct sweep *sweep, struct node *node, struct slot *slot, const struct news *news)
{
	if (news && news->kind == NEWS_REMARK)
		sweep_pass_remark(sweep, node, news->text);
	if (!slot->task)
		return;
	if (!news) {
		on_worker_gone(sweep, node, slot);
	} else if (news->kind == NEWS_WAITING) {
		COPY(node->asking.wait, news->text);
		node->asking.moves_at = sweep->node_count > 1 ? deadline_after(WAIT_BEFORE_MOVING) : FOREVER;
	} else if (news->kind == NEWS_STARTED) {
		on_started(sweep, node, slot, news);
	} else if (news->kind == NEWS_FINISHED) {
		on_finished(sweep, node, slot, news);
	} else if (news->kind != NEWS_REMARK) {
		if (!slot->started)
			tasks_append(&sweep->retries, vacate(sweep, node, slot));
		if (news->kind != NEWS_WITHDRAWN)
			on_refused(sweep, node, news);
	}
}
