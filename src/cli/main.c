/* Reads the command line, and runs the command that it names. */
#include <fcntl.h>

#include "cli/commands.h"
#include "cli/help.h"
#include "cli/options.h"
#include "job/keeper/for_library.h"
#include "job/submit/again.h"
#include "machine/helper.h"
#include "remote/answer.h"
#include "sweep/cluster/agent.h"
#include "sweep/input/combinations.h"

static int print_overview(int fd, bool is_whole)
{
	SCOPED_TEXT out = { 0 };

	help_add_overview(&out, is_whole);
	help_fold(&out, screen_of(fd).columns);
	return text_write(&out, fd) < 0 || fd == STDERR_FILENO ? EXIT_USAGE : EXIT_SUCCESS;
}

static int print_help(const struct subcommand *command)
{
	SCOPED_TEXT out = { 0 };

	help_add_command(&out, command);
	help_fold(&out, screen_of(STDOUT_FILENO).columns);
	return print_result(&out);
}

static int print_version(void)
{
	SCOPED_TEXT out = { 0 };

	text_add(&out, "allot " ALLOT_VERSION "\n");
	return print_result(&out);
}

static bool ends_options(const struct subcommand *command, const struct command_line *line)
{
	if (command->operands == OPERANDS_EITHER)
		return line->map.sweep.each || line->map.sweep.table ||
		       *find_value_lists(line->settings.operands);
	return command->operands == OPERANDS_END_OPTIONS;
}

/* `gathered` has room for every word, and takes the operands that stand among options. */
static int parse(const struct subcommand *command, struct command_line *line, char **gathered,
		 struct error *error)
{
	struct settings *settings = &line->settings;
	size_t count = 0;

	do {
		if (command_line_parse(line, settings->operands + 1, command->place, error) < 0)
			return -1;
		if (count == 0 && ends_options(command, line))
			return command_line_finish(line, error);
		if (*settings->operands && command->operands == OPERANDS_NONE)
			return fail(error, ERROR_INPUT, NULL, "unexpected '%s'; see 'allot %s --help'",
				    *settings->operands, command->name);
		gathered[count] = *settings->operands;
	} while (gathered[count++]);
	settings->operands = gathered;
	return command_line_finish(line, error);
}

/* Otherwise the first file that allot opened would become its stdout. Jobs still find them closed. */
static void occupy_closed_stdio(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDONLY | O_CLOEXEC);
}

static bool asks_for_json(char *const *words)
{
	for (; *words && !equal(*words, "--"); words++)
		if (equal(*words, "--json"))
			return true;
	return false;
}

/* Its stdout is the job's, and its own failures need a status of their own. */
static bool exits_as_its_job(const struct subcommand *command)
{
	return command->place & (IN_RUN | IN_BIND);
}

/* Passes the status on. Under --json, a failure is told on stdout too. */
static int conclude(int status, const struct subcommand *command, char *const *words)
{
	SCOPED_TEXT remedy = { 0 };

	if (status != EXIT_SUCCESS && asks_for_json(words) && !(command && exits_as_its_job(command))) {
		text_printf(&remedy, "see 'allot %s%s--help'", command ? command->name : "",
			    command ? " " : "");
		print_error_as_json(text_string(&remedy));
	}
	return status;
}

int main(int argc, char **argv)
{
	if (argc == 4 && equal(argv[1], HELPER_FLAG) && vendors_find_query(argv[2]))
		return helper_serve(vendors_find_query(argv[2])->answer, argv[2], argv[3]);
	if (argc == 2 + LIBRARY_KEEPER_ARGUMENTS && equal(argv[1], LIBRARY_KEEPER_FLAG))
		return keeper_for_library_main(argv + 2);
	if (argc < 2)
		return print_overview(STDERR_FILENO, false);

	struct command_line line = command_line_default();
	struct settings *settings = &line.settings;
	struct error error;

	occupy_closed_stdio();
	if (equal(argv[1], COMPLETE_JOBS_FLAG))
		return command_complete_jobs(settings);
	line.map.is_agent = equal(argv[1], AGENT_FLAG);
	if (command_line_parse(&line, argv + 1 + line.map.is_agent, IN_PRELUDE, &error) < 0)
		return conclude(report_error(&error), NULL, argv);
	if (line.version)
		return print_version();
	if (settings->is_for_ssh)
		settings->operands = answer_read_words();
	if (*settings->operands && equal(*settings->operands, "help")) {
		line.help = true;
		settings->operands++;
	}
	if (!*settings->operands || (line.help && equal(*settings->operands, "all")))
		return print_overview(line.help ? STDOUT_FILENO : STDERR_FILENO, *settings->operands);

	const struct subcommand *command = subcommand_find(*settings->operands, &error);

	if (!command)
		return conclude(report_error(&error), NULL, argv);

	SCOPED_MEMORY char **gathered = calloc(argc + MOST_WORDS_FOR_SSH, sizeof *gathered);

	settings->invocation = settings->replacing.old_id ? again_typed_words(argv) : argv;
	if ((gathered ? parse(command, &line, gathered, &error) : fail_memory(&error)) < 0) {
		log_error(&error);
		return conclude(exits_as_its_job(command) ? EXIT_LAUNCH_FAILED : EXIT_USAGE, command, argv);
	}
	if (line.help)
		return print_help(command);

	struct option_set options = settings_options(command->place);
	int status = command->run(&line);

	/* To a command that has no --json, that word is a part of the job. */
	return options_have(&options, "--json") ? conclude(status, command, argv) : status;
}
