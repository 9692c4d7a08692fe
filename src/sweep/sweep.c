/* A sweep from its options to its summary. */
#include "sweep/sweep.h"

#include "base/affinity.h"
#include "base/log.h"
#include "base/user.h"
#include "base/words.h"
#include "sweep/cluster/agent.h"
#include "sweep/input/combinations.h"
#include "sweep/input/list.h"
#include "sweep/loop.h"
#include "sweep/perform.h"

struct sweep sweep_new(const struct sweep_options *options, struct context *context)
{
	return (struct sweep){
		.options = options,
		.context = context,
		.dispatcher = { .most_at_once = options->jobs,
				.delay = options->delay,
				.halt = options->halt,
				.any_order = options->any_order,
				.each = options->each,
				.keeps_logs = !options->no_log },
		.pool = { .config = { .context = context,
				      .inheritance = signals_take_over(),
				      .setup = options->setup,
				      .most_at_once = options->jobs,
				      .lock_fd = -1 },
			  .client_fds = { -1, -1, -1 } },
		.cluster = NO_CLUSTER,
		.folder = NO_SWEEP_FOLDER,
		.listing = NO_LISTING,
		.cancelled_by = NO_USER,
		.signals = -1,
	};
}

static int stay_here(struct sweep *sweep, struct error *error)
{
	const struct inventory *inventory = &sweep->context->inventory;
	struct node *node = dispatcher_add_node(&sweep->dispatcher, "");
	struct bitset cpus = affinity_of(0);

	if (!node)
		return fail_memory(error);
	node->cpus = MAX(bitset_count(&cpus), 1);
	for (size_t i = 0; i < inventory->usable; i++) {
		struct device_summary device = device_summarise(&inventory->devices[i]);

		if (dispatcher_add_device(&sweep->dispatcher, node, &device) < 0)
			return fail_memory(error);
	}
	return 0;
}

/* An agent gets the sweep's own options, but not a command and its values, which may be many. */
static int start_agents(struct sweep *sweep, struct error *error)
{
	const struct sweep_options *options = sweep->options;
	SCOPED_MEMORY char *program = realpath("/proc/self/exe", NULL);
	SCOPED_TEXT words = { 0 };

	if (!program)
		return fail_errno(error, NULL, "cannot find the allot executable");
	words_add(&words, program);
	words_add(&words, AGENT_FLAG);
	for (char **word = options->invocation + 1; *word && word != options->operands; word++)
		words_add(&words,
			  equal(*word, ":") ? ": " : *word); /* to srun, a lone colon starts another step */

	SCOPED_MEMORY char **command = words_as_arguments(&words);

	return command ? cluster_start(&sweep->cluster, command, !options->no_log, error)
		       : fail_memory(error);
}

static int add_remote_devices(struct sweep *sweep, struct error *error)
{
	struct dispatcher *dispatcher = &sweep->dispatcher;
	struct agent_link *agents = sweep->cluster.agents;
	size_t total = 0;

	for (size_t n = 0; n < dispatcher->node_count; n++)
		total += agents[n].device_count;
	if (total > MAX_DEVICES)
		return fail(error, ERROR_IMPOSSIBLE, "split the sweep over several jobs",
			    "the allocation has %zu devices, and a sweep takes at most %d", total,
			    MAX_DEVICES);
	for (size_t n = 0; n < dispatcher->node_count; n++) {
		struct node *node = &dispatcher->nodes[n];

		node->cpus = agents[n].cpus;
		agents[n].first_device = dispatcher->device_count;
		for (size_t i = 0; i < agents[n].device_count; i++)
			if (dispatcher_add_device(dispatcher, node, &agents[n].devices[i]) < 0)
				return fail_memory(error);
		if (total > 0 && node->device_count == 0 && !node->is_lost)
			log_message("%s has no GPU that this job can use", node->name);
	}
	return 0;
}

int sweep_find_nodes(struct sweep *sweep, struct error *error)
{
	if (!sweep->options->slurm)
		return stay_here(sweep, error);
	if (start_agents(sweep, error) < 0)
		return -1;
	for (size_t n = 0; n < sweep->cluster.count; n++)
		if (!dispatcher_add_node(&sweep->dispatcher, sweep->cluster.agents[n].node))
			return fail_memory(error);
	return loop_await_agents(sweep, error) ?: add_remote_devices(sweep, error);
}

static int match_on_nodes(struct sweep *sweep, struct task_group *group, struct error *error)
{
	const struct cluster_answer *answer = cluster_ask(&sweep->cluster, &group->words, error);

	if (!answer || loop_await_agents(sweep, error) < 0)
		return -1;
	if (!answer->can_be_met) {
		*error = answer->refusal;
		return -1;
	}
	group->candidates = group->first_candidates = answer->candidates;
	group->count = answer->count;
	return 0;
}

/* This process never reads the machine again, so an index in --device means what it did at the start. */
static struct task_group *read_group(void *data, const struct text *words, struct error *error)
{
	struct sweep *sweep = data;
	const struct sweep_options *options = sweep->options;
	SCOPED(task_group_drop) struct task_group *group = group_parse(&options->defaults, words, error);

	/* A list can be tried out where there is no device. */
	if (!group || (!options->slurm && options->dry_run && sweep->context->inventory.usable == 0))
		return MOVE(group);
	if ((options->slurm ? match_on_nodes(sweep, group, error)
			    : group_match(group, &options->defaults, sweep->context, error)) < 0)
		return NULL;
	return MOVE(group);
}

static struct source *open_list(struct sweep *sweep, struct error *error)
{
	struct list_options list = { .path = sweep->options->operands[0],
				     .reader = { read_group, sweep },
				     .no_check = sweep->options->no_check };

	if (sweep->options->detachment) {
		if (listing_keep_input(sweep, error) < 0)
			return NULL;
		list.copy_path = text_string(&sweep->listing.input);
		list.path = listing_is_file(list.path) ? list.path : list.copy_path;
	}
	return list_open(&list, error);
}

static struct source *open_source(struct sweep *sweep, struct error *error)
{
	const struct sweep_options *options = sweep->options;

	if (!options->each && !options->table && !*find_value_lists(options->operands))
		return open_list(sweep, error);

	SCOPED(task_group_drop) struct task_group *group = read_group(sweep, &(struct text){ 0 }, error);

	if (!group)
		return NULL;

	size_t copies = options->each ? dispatcher_count_copies(&sweep->dispatcher, group) : 1;

	return combinations_open(
		&(struct combination_options){ options->operands, options->table, copies, options->no_check },
		group, error);
}

/* A pipe that brings no task is to leave no log folder. */
static int await_first_task(struct sweep *sweep, struct error *error)
{
	enum next result;

	while ((result = loop_take_task(sweep, error)) == NEXT_NOT_YET)
		intake_await_input(&sweep->intake);
	return result == NEXT_FAILED ? -1 : 0;
}

int sweep_prepare(struct sweep *sweep, struct error *error)
{
	struct intake *intake = &sweep->intake;

	intake->source = open_source(sweep, error);
	if (!intake->source || sweep_folder_recall(&sweep->folder, sweep->options, intake, error) < 0 ||
	    intake_check(intake, error) < 0)
		return -1;
	return intake->source->rewind || sweep->options->dry_run ? 0 : await_first_task(sweep, error);
}

static int begin_logs(struct sweep *sweep, struct error *error)
{
	struct sweep_folder *folder = &sweep->folder;

	if (sweep_folder_begin(folder, sweep->options, &sweep->intake, &sweep->dispatcher,
			       sweep->context->machine.name, error) < 0)
		return -1;
	cluster_tell_all(&sweep->cluster, MESSAGE_LOGS, 0, folder->logs.path.data, folder->logs.path.length);
	sweep->summary.folder = folder->logs.path.data;
	sweep->summary.resume_command = text_string(&folder->resume_command);
	return 0;
}

static void sum_up(struct sweep *sweep)
{
	const struct intake *intake = &sweep->intake;
	struct summary *summary = &sweep->summary;

	summary_sort(summary);
	summary->simulated = machine_is_simulated(&sweep->context->machine);
	summary->elapsed = clock_now() - sweep->dispatcher.started_at;
	summary->earlier = intake->succeeded_earlier;
	summary->succeeded += summary->earlier;
	summary->running = tasks_count(sweep->dispatcher.unwatched);
	summary->cut_short = intake->total == UNKNOWN;
	summary->unfinished =
		(summary->cut_short ? intake->position : intake->total) - summary_total(summary);
}

int sweep_run(struct sweep *sweep, struct error *error)
{
	sweep->pool.config.logs = &sweep->folder.logs;
	sweep->pool.client_fds[0] = sweep->intake.source->fd;
	if ((!sweep->options->no_log && begin_logs(sweep, error) < 0) || pool_open(&sweep->pool, error) < 0 ||
	    listing_begin(sweep, error) < 0)
		return -1;

	int result = loop_run(sweep, error);

	sum_up(sweep);
	if (sweep->summary.stop_reason[0] && !summary_is_complete(&sweep->summary))
		sweep_folder_record_stop(&sweep->folder, sweep->summary.stop_reason);
	cluster_stop(&sweep->cluster);

	struct error unsaved;

	if (logs_sync(&sweep->folder.logs, &unsaved) < 0)
		perform_failure(sweep, &unsaved);
	perform_actions(sweep);
	return result;
}

void sweep_free(struct sweep *sweep)
{
	cluster_stop(&sweep->cluster);
	pool_close(&sweep->pool);
	close_fd(&sweep->pool.config.lock_fd);
	dispatcher_free(&sweep->dispatcher);
	intake_free(&sweep->intake);
	sweep_folder_close(&sweep->folder);
	profile_file_close(&sweep->profile_file);
	listing_free(&sweep->listing);
	summary_free(&sweep->summary);
	close_fd(&sweep->signals);
	names_free(&sweep->logged);
}
