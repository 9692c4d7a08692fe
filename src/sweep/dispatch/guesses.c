#include "sweep/dispatch/guesses.h"

#include "sweep/dispatch/actions.h"
#include "sweep/dispatch/state.h"

struct estimate guesses_estimate(const struct dispatcher *dispatcher, const struct task *task)
{
	return task->shortages > 0 ? task->estimate : profiles_estimate(&dispatcher->profiles, task->keys);
}

uint64_t guesses_booking(const struct dispatcher *dispatcher, const struct task *task)
{
	struct estimate estimate = guesses_estimate(dispatcher, task);

	return packing_booking(&estimate, NULL);
}

/* A request that waits for an empty card, because nothing was known of its task, is made anew. */
static void withdraw_uninformed(struct dispatcher *dispatcher)
{
	FOR_EACH_NODE (node, dispatcher) {
		struct slot *slot = node->asking == NO_SLOT ? NULL : &node->slots[node->asking];

		if (slot && task_is_auto(slot->task) && !slot->is_withdrawn &&
		    slot->task->estimate.kind == ESTIMATE_NONE &&
		    guesses_estimate(dispatcher, slot->task).kind != ESTIMATE_NONE) {
			slot->is_withdrawn = true;
			actions_send(dispatcher, node, slot, COMMAND_WITHDRAW);
		}
	}
}

static void learn(struct dispatcher *dispatcher, uint64_t key, const struct job_use *use)
{
	struct action *action = actions_add(dispatcher, ACTION_LEARN);

	action->observation = (struct observation){ key, use->peak, use->load };
	profiles_add(&dispatcher->profiles, &action->observation);
	withdraw_uninformed(dispatcher);
}

/* A task counts for its program once, and again only if it has grown markedly since. */
static void learn_of_program(struct dispatcher *dispatcher, struct slot *slot, const struct job_use *use)
{
	if (use->peak <= slot->peak_learnt + slot->peak_learnt / 10)
		return;
	slot->peak_learnt = use->peak;
	learn(dispatcher, slot->task->keys.program, use);
}

void guesses_update(struct dispatcher *dispatcher, struct node *node, struct slot *slot,
		    const struct job_use *use)
{
	slot_rebook(dispatcher, node, slot, use->booked);
	if (use->is_settled)
		learn_of_program(dispatcher, slot, use);
}

bool guesses_conclude(struct dispatcher *dispatcher, struct slot *slot, struct status status)
{
	struct task *task = slot->task;
	const struct job_use *use = &task->use;

	if (status_succeeded(status) && use->peak > 0) {
		learn_of_program(dispatcher, slot, use);
		learn(dispatcher, task->keys.command, use);
	}
	if (!use_blames_guess(use) || dispatcher->phase != PHASE_DISPATCHING)
		return false;
	task->estimate = packing_raise(&task->estimate, use->peak, ++task->shortages, use->was_crowded_out);

	uint64_t booking = guesses_booking(dispatcher, task);

	actions_log(
		dispatcher, ACTION_LOG, "task %u %s out of GPU memory beside others, and will run again %s%s",
		task->number, use->shortage == SHORTAGE_REPORTED ? "ran" : "may have run",
		booking == UNKNOWN ? "alone" : "with ", booking == UNKNOWN ? "" : format_size(booking).text);
	return true;
}
