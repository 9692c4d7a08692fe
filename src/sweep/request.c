#include "sweep/request.h"

#include "shell/servers.h"
#include "sweep/nodes.h"
#include "sweep/perform.h"

/*
 * A rule that came after the sweep's start must not stop it at a line that was accepted, so such a line is
 * matched again without the rules. The task's keeper still obeys them.
 */
static int match_here(struct sweep *sweep, struct task_group *group, struct error *error)
{
	struct context *context = sweep->context;
	const struct rules rules = context->rules;
	int result = group_match(group, context, error);

	if (result == 0 || !sweep->has_new_rules || sweep->is_checking_change)
		return result;
	context->rules = (struct rules){ 0 };
	result = group_match(group, context, error);
	context->rules = rules;
	return result;
}

/* This process never reads the machine again, so an index in --device means what it did at the start. */
struct task_group *sweep_make_group(struct sweep *sweep, const struct text *changes, const struct text *words,
				    struct error *error)
{
	const struct sweep_options *options = sweep->options;
	SCOPED(task_group_drop)
	struct task_group *group = group_parse(&options->defaults, changes, words, error);

	/* A list can be tried out where there is no device. */
	if (!group || (!options->slurm && options->dry_run && sweep->context->inventory.usable == 0))
		return MOVE(group);
	if ((options->slurm ? nodes_match(sweep, group, error) : match_here(sweep, group, error)) < 0)
		return NULL;
	return MOVE(group);
}

static struct task_group *latest_of(const struct task *task)
{
	return task->group->successor ?: task->group;
}

static void tell_of_refusal(struct sweep *sweep, const struct error *error)
{
	SCOPED_TEXT why = { 0 };

	text_printf(&why, "some tasks keep their earlier request: %s", error->cause);
	perform_log_once(sweep, NULL, text_string(&why));
}

/* A list is read as it is run, so only now can a task's command be checked against the new request. */
static void check_successor(struct sweep *sweep, const struct task *task)
{
	struct task_group *group = task->group;
	struct error error;

	if (!group->successor || sweep->options->no_check ||
	    servers_validate(task->line, &group->spec.request, &error) < 0 ||
	    servers_validate(task->line, &group->successor->spec.request, &error) == 0)
		return;
	tell_of_refusal(sweep, &error);
	task_group_drop(&group->successor);
	group->revision = sweep->dispatcher.revision;
}

/* Returns a waiting task whose group has yet to be made anew, and moves those before it on. */
static struct task *find_outdated(struct sweep *sweep)
{
	const struct dispatcher *dispatcher = &sweep->dispatcher;
	struct task *const lists[] = { dispatcher->returned, dispatcher->fresh, dispatcher->parked };

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		for (struct task *task = lists[i]; task; task = task->next) {
			if (latest_of(task)->revision != dispatcher->revision)
				return task;
			check_successor(sweep, task);

			SCOPED(task_group_drop) struct task_group *earlier = task->group;

			task->group = task_group_share(latest_of(task));
		}
	}
	return NULL;
}

/* The lists of tasks may change while other nodes are asked, so each search starts afresh. */
void sweep_update_requests(struct sweep *sweep)
{
	for (struct task *task; sweep->dispatcher.revision > 0 && (task = find_outdated(sweep));) {
		SCOPED(task_group_drop) struct task_group *group = task_group_share(task->group);
		struct error error;
		/* The copies of --each were counted by the request that they have. */
		struct task_group *successor =
			group->each ? NULL
				    : sweep_make_group(sweep, &sweep->request_changes, &group->words, &error);

		if (successor) {
			task_group_drop(&group->successor);
			group->successor = successor;
		} else if (!group->each) {
			tell_of_refusal(sweep, &error);
		}
		(group->successor ?: group)->revision = sweep->dispatcher.revision;
	}
}
