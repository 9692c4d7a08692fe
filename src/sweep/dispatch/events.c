/* What the dispatcher makes of its keepers' events, and of losing a keeper or a node. */
#include "sweep/dispatch/actions.h"
#include "sweep/dispatch/guesses.h"
#include "sweep/dispatch/hardware.h"
#include "sweep/dispatch/state.h"

/* A task that crashes its node must not get to crash them all. */
#define MOST_NODES_LOST 3
/* A node that has run out of processes tries one more task after this, since others share the limit. */
#define FORK_LIMIT_LIFE (10 * SECOND)
/* With no task running there is no end to wait for, so it tries again so often, at these intervals. */
#define MOST_FAILED_FORKS 10
#define FORK_RETRY_PERIOD (200 * MILLISECOND)
/* The memory that one short task cannot account for may be an earlier job's. */
#define UNMEASURED_TASKS_TO_WARN 3

static const struct bitset no_devices;

static void record(struct dispatcher *dispatcher, const struct node *node, const struct slot *slot,
		   struct status status, nanos end)
{
	struct action *action = actions_add(dispatcher, ACTION_RECORD);

	action->node = node;
	action->task = slot->task;
	action->only = slot->devices;
	action->status = status;
	action->start = slot->calendar_start;
	action->end = end;
	action->use = slot->task->use;
}

static void log_from(struct dispatcher *dispatcher, const struct node *node, const char *text)
{
	actions_log(dispatcher, ACTION_LOG_ONCE, "%s", text)->node = node;
}

/* Puts an unstarted task back, ahead of the others since it was chosen before them. */
static void take_back(struct dispatcher *dispatcher, struct node *node, struct slot *slot)
{
	struct task *task = slot_vacate(dispatcher, node, slot);

	if (task) {
		task->next = dispatcher->returned;
		dispatcher->returned = task;
	}
}

/* For a task that was cut off with its node. That uses up none of its retries, unless it keeps happening. */
static void run_elsewhere(struct dispatcher *dispatcher, struct task *task, struct status status)
{
	/* A task of --each is for one device, which has gone. */
	if (dispatcher->each)
		task->retries_left = 0;
	task->status = status;
	if (dispatcher->phase == PHASE_DISPATCHING && !dispatcher->each &&
	    ++task->nodes_lost < MOST_NODES_LOST)
		tasks_append(&dispatcher->returned, task);
	else
		task_conclude(dispatcher, task, status, &no_devices);
}

static void on_started(struct dispatcher *dispatcher, struct node *node, struct slot *slot,
		       const struct event_message *message, nanos now)
{
	slot->devices = node_find_devices(dispatcher, node, message->keys,
					  message->event.size / sizeof *message->keys);
	slot->lease = message->event.lease;
	slot->started_at = now;
	slot->calendar_start = message->event.time;
	slot->task->attempts++;
	slot->task->use = (struct job_use){ 0 };
	slot->task->devices = slot->devices;
	slot_start(dispatcher, node, slot);
	bitset_unite(&slot->task->group->candidates, &slot->devices);
	bitset_unite(&dispatcher->served, &slot->devices);
	dispatcher->stalled_at = 0;
	/* Appending from several machines is not safe, so the sweep records for remote keepers. */
	if (node_is_remote(node))
		record(dispatcher, node, slot, (struct status){ STATUS_RUNNING, 0 }, 0);
}

/* The killed keeper may have recorded the result, and the task may have processes that were not found. */
static void on_result_unknown(struct dispatcher *dispatcher, struct node *node, struct slot *slot)
{
	struct task *task = slot_vacate(dispatcher, node, slot);
	struct status lost = { STATUS_LOST, 0 };

	if (dispatcher->keeps_logs) {
		tasks_append(&dispatcher->unwatched, task);
	} else if (node_is_remote(node)) {
		run_elsewhere(dispatcher, task, lost);
	} else {
		/* With no log to tell when it has ended, a retry might run beside it. */
		task->retries_left = 0;
		task_conclude(dispatcher, task, lost, &no_devices);
	}
}

/* Warns that use cannot be measured. A keeper does so itself only if its task runs for long. */
static void note_unmeasured(struct dispatcher *dispatcher, const struct node *node, const struct task *task)
{
	const struct job_use *use = &task->use;
	bool is_auto = use->booking_kind == BOOKING_AUTO;
	bool is_enforced = use->booking_kind == BOOKING_SHARE && task->group->spec.enforce;

	if (use->peak > 0)
		dispatcher->unmeasured_tasks = 0;
	else if (use->was_unmeasured && (is_auto || is_enforced) &&
		 ++dispatcher->unmeasured_tasks == UNMEASURED_TASKS_TO_WARN)
		actions_log(dispatcher, ACTION_LOG_ONCE, "%s, since " NO_USE_BY_PROCESS,
			    use_loss_unmeasured(is_auto))
			->node = node;
}

static void on_finished(struct dispatcher *dispatcher, struct node *node, struct slot *slot,
			const struct event_message *message)
{
	struct status status = message->event.status;

	node->failed_forks = 0;
	slot->task->use = message->event.use;
	note_unmeasured(dispatcher, node, slot->task);
	if (status.kind == STATUS_LOST) {
		on_result_unknown(dispatcher, node, slot);
		return;
	}
	if (node_is_remote(node) || slot->state == SLOT_ADOPTING)
		record(dispatcher, node, slot, status, message->event.time);
	if (message->event.unrecorded) {
		log_from(dispatcher, node, message->text);
		dispatcher_fail(dispatcher, ERROR_SYSTEM);
		slot->has_keeper = false;
	}
	if (message->event.was_preempted) {
		actions_log(dispatcher, ACTION_LOG,
			    "task %u gave way to another request (--preemptible), and is queued again",
			    slot->task->number);
		slot->task->status = status;
		tasks_append(&dispatcher->returned, slot_vacate(dispatcher, node, slot));
	} else if (node_is_remote(node) && status.kind == STATUS_INTERRUPTED) {
		run_elsewhere(dispatcher, slot_vacate(dispatcher, node, slot), status);
	} else if (task_is_auto(slot->task) && guesses_conclude(dispatcher, slot, status)) {
		/* If the sweep stops before the next attempt, the task is unfinished. */
		slot->task->status = (struct status){ STATUS_INTERRUPTED, 0 };
		tasks_append(&dispatcher->returned, slot_vacate(dispatcher, node, slot));
	} else {
		task_conclude(dispatcher, slot_vacate(dispatcher, node, slot), status, &slot->devices);
	}
}

static void on_use(struct dispatcher *dispatcher, struct node *node, struct slot *slot,
		   const struct job_use *use)
{
	if (task_is_auto(slot->task)) {
		guesses_update(dispatcher, node, slot, use);
	} else if (!dispatcher->told_of_overuse) {
		dispatcher->told_of_overuse = true;
		actions_log(dispatcher, ACTION_LOG,
			    "task %u uses %s, but booked %s; book more with -m, or try -m auto",
			    slot->task->number, format_size(use->peak).text, format_size(use->booked).text);
	}
}

static void on_refused(struct dispatcher *dispatcher, struct node *node, const char *why)
{
	log_from(dispatcher, node, why);
	if (!node_is_remote(node))
		dispatcher_fail(dispatcher, ERROR_SYSTEM);
	else if (!node->is_retired)
		actions_log(dispatcher, ACTION_LOG, "%s gets no more tasks", node->name);
	node->is_retired = node_is_remote(node);
}

/* The node goes on with as many tasks as are running. Its idle keepers exit, since they are processes. */
static void on_no_process(struct dispatcher *dispatcher, struct node *node, struct slot *slot,
			  const char *why, nanos now)
{
	if (slot->state == SLOT_RUNNING)
		slot->task->attempts--;
	if (slot->state == SLOT_ADOPTING)
		on_result_unknown(dispatcher, node, slot);
	else
		take_back(dispatcher, node, slot);
	FOR_EACH_SLOT (idle, node) {
		if (idle->state == SLOT_IDLE && idle->has_keeper) {
			actions_send(dispatcher, node, idle, COMMAND_EXIT);
			idle->has_keeper = false;
		}
	}
	node->most_running = node->running;
	node->limited_until = now + (node->running > 0 ? FORK_LIMIT_LIFE : FORK_RETRY_PERIOD);
	if (node->running > 0)
		actions_log(dispatcher, ACTION_LOG_ONCE, "running fewer tasks at once: %s", why)->node = node;
	else if (++node->failed_forks >= MOST_FAILED_FORKS)
		on_refused(dispatcher, node, why);
}

static void on_matched(struct dispatcher *dispatcher, struct node *node, struct slot *slot,
		       const struct event_message *message, nanos now)
{
	bool is_possible = message->event.kind == EVENT_MATCHED;
	struct bitset devices =
		node_find_devices(dispatcher, node, message->keys,
				  is_possible ? message->event.size / sizeof *message->keys : 0);
	SCOPED(task_group_drop) struct task_group *group = task_group_share(slot->group ?: slot->task->group);

	take_back(dispatcher, node, slot);
	hardware_update(dispatcher, node, group, &devices, is_possible ? NULL : message->text, now);
	hardware_match(dispatcher, node, now);
}

static void on_device(struct dispatcher *dispatcher, struct node *node, const struct device_summary *device)
{
	struct bitset known = node_find_devices(dispatcher, node, &device->key, 1);

	if (bitset_is_empty(&known) && dispatcher_add_device(dispatcher, node, device) == 0) {
		struct action *action = actions_add(dispatcher, ACTION_RECORD_DEVICE);

		action->node = node;
		action->slot = node->device_count - 1;
	}
}

void dispatcher_handle_event(struct dispatcher *dispatcher, struct node *node, size_t number,
			     const struct event_message *message, nanos now)
{
	struct slot *slot = &node->slots[number];
	enum event_kind kind = message->event.kind;
	bool has_started = slot->state == SLOT_RUNNING || slot->state == SLOT_ADOPTING;

	if (kind == EVENT_LOG) {
		log_from(dispatcher, node, message->text);
	} else if (kind == EVENT_DEVICE) {
		on_device(dispatcher, node, &message->device);
	} else if (slot->state == SLOT_IDLE) {
		return;
	} else if (kind == EVENT_NO_PROCESS) {
		on_no_process(dispatcher, node, slot, message->text, now);
	} else if (has_started) {
		if (kind == EVENT_FINISHED)
			on_finished(dispatcher, node, slot, message);
		else if (kind == EVENT_USE)
			on_use(dispatcher, node, slot, &message->event.use);
	} else if (kind == EVENT_MATCHED || kind == EVENT_IMPOSSIBLE) {
		on_matched(dispatcher, node, slot, message, now);
	} else if (kind == EVENT_WITHDRAWN || kind == EVENT_REFUSED) {
		take_back(dispatcher, node, slot);
		if (kind == EVENT_REFUSED)
			on_refused(dispatcher, node, message->text);
	} else if (kind == EVENT_STARTED && slot->task) {
		on_started(dispatcher, node, slot, message, now);
	} else if (kind == EVENT_WAITING && slot->task) {
		free(node->wait);
		node->wait = strdup(message->text);
		node->moves_at = dispatcher->node_count > 1 ? now + WAIT_BEFORE_MOVING : FOREVER;
	}
}

void dispatcher_lose_keeper(struct dispatcher *dispatcher, struct node *node, size_t number, nanos now)
{
	struct slot *slot = &node->slots[number];

	slot->has_keeper = slot->state == SLOT_RUNNING || slot->state == SLOT_ADOPTING;
	if (!slot->has_keeper) {
		take_back(dispatcher, node, slot);
		return;
	}
	if (slot->state == SLOT_RUNNING)
		actions_log(dispatcher, ACTION_LOG,
			    "the keeper of task %u was killed, so its result will be unknown",
			    slot->task->number);

	nanos timeout = slot->task->group->spec.timeout;
	struct action *action = actions_send(dispatcher, node, slot, COMMAND_ADOPT);

	slot->state = SLOT_ADOPTING;
	action->task = slot->task;
	action->command.lease = slot->lease;
	action->timeout = timeout == FOREVER ? FOREVER : MAX(slot->started_at + timeout - now, 1);
	if (dispatcher->phase == PHASE_ENDING)
		actions_send(dispatcher, node, slot, COMMAND_INTERRUPT);
}

void dispatcher_lose_node(struct dispatcher *dispatcher, struct node *node)
{
	struct status status = { dispatcher->phase == PHASE_ENDING ? STATUS_INTERRUPTED : STATUS_LOST, 0 };

	node->is_lost = true;
	if (dispatcher->phase == PHASE_DISPATCHING && node->running > 0 && !dispatcher->each)
		actions_log(dispatcher, ACTION_LOG, "lost node %s; its %zu running task%s will run elsewhere",
			    node->name, node->running, plural(node->running));
	else if (dispatcher->phase != PHASE_ENDING)
		actions_log(dispatcher, ACTION_LOG, "lost node %s", node->name);
	FOR_EACH_SLOT (slot, node) {
		if (slot->state == SLOT_RUNNING || slot->state == SLOT_ADOPTING) {
			record(dispatcher, node, slot, status, 0);
			run_elsewhere(dispatcher, slot_vacate(dispatcher, node, slot), status);
		} else {
			take_back(dispatcher, node, slot);
		}
	}
}

void dispatcher_take_result(struct dispatcher *dispatcher, struct task *task, struct status status)
{
	bool runs_again =
		task->inherited && (status.kind == STATUS_LOST || status.kind == STATUS_INTERRUPTED);
	struct task **link = &dispatcher->unwatched;

	while (*link != task)
		link = &(*link)->next;
	*link = task->next;
	task->inherited = false;
	if (status.kind == STATUS_LOST) {
		struct action *action = actions_add(dispatcher, ACTION_RECORD);

		action->task = task;
		action->status = task->status = status;
	}
	if (runs_again)
		tasks_append(&dispatcher->returned, task);
	else if (status.kind == STATUS_LOST && node_is_remote(dispatcher->nodes))
		run_elsewhere(dispatcher, task, status);
	else
		task_conclude(dispatcher, task, status, &no_devices);
}
