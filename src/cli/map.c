/* allot map */
#include "base/escape.h"
#include "cli/commands.h"
#include "cli/terms.h"
#include "sweep/cluster/agent.h"
#include "sweep/cluster/cluster.h"
#include "sweep/cluster/slurm.h"
#include "sweep/input/combinations.h"
#include "sweep/input/list.h"
#include "sweep/input/tokens.h"
#include "sweep/input/validate.h"
#include "sweep/sweep.h"

static int check_usage(const struct settings *settings, struct error *error)
{
	bool has_command = settings->each || has_value_lists(settings->operands);

	if (!settings->operands[0])
		return fail(error, ERROR_INPUT,
			    "as in 'allot map jobs.txt' or 'allot map -- python train.py ::: 1 2 3'",
			    "map needs a list of commands, or a command with values");
	if (!has_command && settings->operands[1])
		return fail(error, ERROR_INPUT,
			    "give one list; or, for a command, add ':::' and its values, or --each",
			    "unexpected '%s'", settings->operands[1]);
	if (settings->each && has_value_lists(settings->operands))
		return fail(error, ERROR_INPUT, "give one of them",
			    "--each and ':::' each say how many tasks there are");
	if (settings->each && settings->request.count == 0)
		return fail(error, ERROR_INPUT, "leave out -g 0", "--each runs one copy for each device");
	if (settings->no_log && (settings->log || settings->resume))
		return fail(error, ERROR_INPUT, "give one of them",
			    "--no-log keeps nothing, which rules out %s",
			    settings->log ? "--log" : "--resume");
	if (settings->setup && validate_setup(settings->setup, error) < 0)
		return fail_within(error, "--setup");
	return 0;
}

/* What turns #allot lines into terms for one sweep. */
struct reading {
	struct terms_context origin;
	struct sweep *sweep;
};

static int read_terms(const void *opaque, char **words, struct terms *terms, struct error *error)
{
	const struct reading *reading = opaque;

	if (terms_read(&reading->origin, words, terms, error) < 0)
		return -1;
	return sweep_is_remote(reading->sweep) ? cluster_settle(reading->sweep, words, terms, error) : 0;
}

static struct source *open_source(const struct reading *reading, struct error *error)
{
	const struct settings *settings = reading->origin.settings;
	struct terms terms;

	if (!settings->each && !has_value_lists(settings->operands))
		return list_open(settings->operands[0], (struct terms_reader){ read_terms, reading }, error);
	if (read_terms(reading, (char *[]){ NULL }, &terms, error) < 0)
		return NULL;
	if (settings->each)
		return copies_open(settings->operands, sweep_count_copies(reading->sweep, &terms), &terms,
				   error);
	return combinations_open(settings->operands, &terms, error);
}

/* Finds the folder of the sweep to go on with, if there is one, and reads what it has done. */
static int recall(struct sweep *sweep, const struct settings *settings, struct error *error)
{
	struct logs *logs = sweep->workshop.logs;

	if (settings->log)
		text_add(&logs->path, settings->log);
	else if (settings->resume)
		logs_find_newest(logs, text_string(&sweep->source->identity));
	if (logs->path.length == 0 || !logs_have_journal(logs)) {
		if (settings->resume)
			log_message(
				"%s has no earlier sweep of these tasks, so this one starts at the beginning",
				settings->log ?: "allot-logs/");
		return 0;
	}
	if (!settings->resume)
		return fail(error, ERROR_INPUT, "add --resume to go on with it, or name another folder",
			    "%s holds a sweep already", settings->log);
	/* Owned first: until then another sweep may be adding to it. */
	if ((!settings->dry_run && logs_own(logs, error) < 0) ||
	    journal_open(&sweep->journal, logs->path.data, error) < 0)
		return -1;
	sweep->journal.skips_times = true;
	return history_catch_up(&sweep->history, &sweep->journal, error);
}

static void format_resume_command(struct text *out, const struct settings *settings, const struct logs *logs)
{
	bool at_name = true;

	for (char **word = settings->invocation; *word; word++) {
		text_separate(out, " ");
		escape_shell(out, *word);
		if (!at_name || !equal(*word, "map"))
			continue;
		at_name = false;
		text_add(out, settings->resume ? "" : " --resume");
		if (!settings->log) {
			text_add(out, " --log ");
			escape_shell(out, text_string(&logs->path));
		}
	}
}

static int begin_logs(struct sweep *sweep, const struct settings *settings, uint64_t unstarted,
		      struct text *resume_command, struct error *error)
{
	const struct context *context = sweep->workshop.context;
	struct logs *logs = sweep->workshop.logs;
	bool is_new = !logs_are_kept(logs);
	SCOPED_TEXT lines = { 0 };

	if ((logs->path.length == 0 && logs_make_new(logs, sweep->source->title, error) < 0) ||
	    (is_new && logs_own(logs, error) < 0))
		return -1;
	/* With no whole first line, nothing was ever recorded. */
	if (!sweep->journal.source) {
		if (is_new && logs_have_journal(logs))
			return fail(error, ERROR_INPUT, "name another folder",
				    "another sweep has just used %s", logs->path.data);
		if (ftruncate(logs->journal_fd, 0) < 0)
			return fail_errno(error, NULL, "cannot write the journal in %s", logs->path.data);
		journal_add_header(&lines, text_string(&sweep->source->identity));
	}
	format_resume_command(resume_command, settings, logs);
	journal_add_sweep(&lines, unstarted, context->machine.name, text_string(resume_command));
	FOR_EACH_NODE (node, sweep) {
		if (node_is_remote(node))
			journal_add_node(&lines, node->name);
		for (size_t i = 0; i < node->device_count; i++)
			journal_add_device(&lines, node->devices[i].id, i, node->devices[i].name);
	}
	if (logs_append(logs, &lines, true, error) < 0 ||
	    (!sweep->journal.file && journal_open(&sweep->journal, logs->path.data, error) < 0))
		return -1;
	cluster_tell(sweep, MESSAGE_LOGS, 0, logs->path.data, logs->path.length);
	sweep->summary.folder = logs->path.data;
	sweep->summary.resume_command = text_string(resume_command);
	log_message("logs are in %s", logs->path.data);
	return 0;
}

static int finish(struct sweep *sweep)
{
	struct summary *summary = &sweep->summary;
	/* Without logs, stdout is the tasks' own. */
	int fd = summary->folder ? STDOUT_FILENO : STDERR_FILENO;
	struct screen screen = screen_of(fd);
	bool complete = summary->unfinished + summary->running == 0 && !summary->cut_short;
	SCOPED_TEXT out = { 0 };

	summary_write(&out, &screen, summary);
	text_write(&out, fd);
	if (sweep->stop_signal && !complete)
		die_by_signal(sweep->stop_signal);
	if (sweep->failure == ERROR_BUSY)
		return EXIT_GAVE_UP;
	if (sweep->failure == ERROR_INPUT || sweep->failure == ERROR_IMPOSSIBLE)
		return EXIT_USAGE;
	return sweep->failure || summary->failed > 0 || !complete ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int prepare(const struct reading *reading, uint64_t *unstarted, struct error *error)
{
	const struct settings *settings = reading->origin.settings;
	struct sweep *sweep = reading->sweep;

	sweep->source = open_source(reading, error);
	if (!sweep->source || recall(sweep, settings, error) < 0 || sweep_check(sweep, unstarted, error) < 0)
		return -1;
	return sweep->source->rewind || settings->dry_run ? 0 : sweep_await_first_task(sweep, error);
}

static int discover_here(struct context *context, const struct settings *settings, struct error *error)
{
	return discover_context_for_launch(context, settings, WITH_LINKS, error)
		       ?: context_read_leases(context, error);
}

/* An agent gets the sweep's own options, but not a command and its values, which may be many. */
static int start_agents(struct sweep *sweep, const struct settings *settings, struct error *error)
{
	SCOPED_MEMORY char *program = realpath("/proc/self/exe", NULL);
	SCOPED_TEXT words = { 0 };

	if (!program)
		return fail_errno(error, NULL, "cannot find the allot executable");
	words_add(&words, program);
	words_add(&words, AGENT_FLAG);
	for (char **word = settings->invocation + 1; *word && word != settings->operands; word++)
		words_add(&words,
			  equal(*word, ":") ? ": " : *word); /* to srun, a lone colon starts another step */

	SCOPED_MEMORY char **command = words_as_arguments(&words);

	return command ? cluster_start(sweep, command, !settings->no_log, error) : fail_memory(error);
}

static int find_nodes(struct sweep *sweep, const struct settings *settings, struct error *error)
{
	struct context *context = sweep->workshop.context;

	if (settings->slurm)
		return open_context(context, settings, error) ?: start_agents(sweep, settings, error);
	if (slurm_idle_nodes() > 0)
		log_message("only this node of the job's %zu is used; add --slurm to use them all",
			    slurm_idle_nodes() + 1);
	return discover_here(context, settings, error) ?: sweep_stay_here(sweep, error);
}

static int serve_as_agent(struct workshop *workshop, const struct terms_context *origin)
{
	struct error error;

	if (agent_connect(&error) < 0 || discover_here(workshop->context, origin->settings, &error) < 0 ||
	    agent_serve(workshop, (struct terms_reader){ terms_read, origin }, &error) < 0)
		return report_error(&error);
	return EXIT_SUCCESS;
}

int command_map(const struct settings *settings)
{
	SCOPED_CONTEXT context = NO_CONTEXT;
	SCOPED(logs_close) struct logs logs = NO_LOGS;
	SCOPED(sweep_free)
	struct sweep sweep = {
		.workshop = { .context = &context,
			      .logs = &logs,
			      .inheritance = signals_take_over(),
			      .setup = settings->setup,
			      .linger = settings->linger,
			      .sweep = getpid() },
		.cluster = NO_CLUSTER,
		.signals = -1,
		.most_at_once = settings->jobs,
		.halt = settings->halt,
		.each = settings->each,
	};
	struct reading reading = { { .settings = settings, .context = &context }, &sweep };
	SCOPED_TEXT resume_command = { 0 };
	uint64_t unstarted;
	struct error error;

	if (settings->is_agent)
		return serve_as_agent(&sweep.workshop, &reading.origin);
	if (check_usage(settings, &error) < 0 || find_nodes(&sweep, settings, &error) < 0)
		return report_error(&error);
	reading.origin.unchecked = settings->slurm || (settings->dry_run && context.inventory.usable == 0);
	sweep.summary.simulated = machine_is_simulated(&context.machine);
	if (prepare(&reading, &unstarted, &error) < 0) {
		if (settings->slurm)
			log_error(&error);
		else
			explain_refusal(&context, &error, "map --machine a100x4 FILE");
		return error.code == ERROR_SYSTEM ? EXIT_FAILURE : EXIT_USAGE;
	}
	if (settings->dry_run)
		return sweep_dry_run(&sweep, &error) < 0 ? report_error(&error) : EXIT_SUCCESS;
	if (sweep.total == 0) {
		log_message("the list has no tasks");
		return EXIT_SUCCESS;
	}
	if ((!settings->no_log && begin_logs(&sweep, settings, unstarted, &resume_command, &error) < 0) ||
	    sweep_run(&sweep, &error) < 0)
		return report_error(&error);
	return finish(&sweep);
}
