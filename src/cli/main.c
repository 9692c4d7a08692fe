/* The one table of commands, which drives both dispatch and help. */
#include <fcntl.h>

#include "base/spelling.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "machine/helper.h"
#include "show/devices.h"
#include "show/lease_rows.h"
#include "sweep/cluster/agent.h"
#include "sweep/input/combinations.h"

enum operands {
	OPERANDS_NONE,
	OPERANDS_AMONG_OPTIONS,
	OPERANDS_END_OPTIONS, /* they are another program's command line */
	OPERANDS_EITHER,      /* a file's name or a command line */
};

static const struct subcommand {
	const char *name;
	unsigned place;
	enum operands operands;
	int (*run)(const struct settings *settings);
	const char *summary;
	const char *usage;
} commands[] = {
	/* clang-format off */
	{ "ls", IN_LS, OPERANDS_NONE, command_ls,
	  "list the devices that this process may use",
	  "allot ls [OPTION]..." },
	{ "run", IN_RUN, OPERANDS_END_OPTIONS, command_run,
	  "wait for devices, and run a command on them",
	  "allot run [OPTION]... -- COMMAND..." },
	{ "submit", IN_SUBMIT, OPERANDS_END_OPTIONS, command_submit,
	  "queue a command that outlives the terminal, and print its id",
	  "allot submit [OPTION]... -- COMMAND...\n"
	  "       allot submit [OPTION]... --again ID|lost\n\n"
	  "Wherever an ID goes, the start of one does too, and so does the name of one's own job." },
	{ "map", IN_MAP, OPERANDS_EITHER, command_map,
	  "run many tasks, each on whichever devices come free",
	  "allot map [OPTION]... FILE\n"
	  "       allot map [OPTION]... -- COMMAND... ::: VALUE... [:::: FILE]...\n"
	  "       allot map [OPTION]... --table FILE -- COMMAND...\n"
	  "       allot map [OPTION]... --each -- COMMAND...\n\n"
	  "FILE, or - for stdin, has one shell command to a line. A line '#allot OPTION...' changes the\n"
	  "request for the lines after it, and '#allot wait' starts a stage. In COMMAND, {} stands for\n"
	  "the values, {1} and {2} for one of them, {lr} for a table's column, {#} for the task's\n"
	  "position, and {port} for a free TCP port." },
	{ "report", IN_REPORT, OPERANDS_AMONG_OPTIONS, command_report,
	  "show how a sweep went, and what each task gave",
	  "allot report [OPTION]... [DIR|ID]\n\n"
	  "DIR is a sweep's log folder. With neither that nor an id, it takes the newest sweep." },
	{ "bind", IN_BIND, OPERANDS_END_OPTIONS, command_bind,
	  "under srun or mpirun: give this rank its device and CPUs",
	  "allot bind [OPTION]... -- COMMAND...\n"
	  "       allot bind [OPTION]... --dry-run --ranks N" },
	{ "ps", IN_PS, OPERANDS_NONE, command_ps,
	  "show leases, waiters and outside processes",
	  "allot ps [OPTION]..." },
	{ "top", IN_TOP, OPERANDS_NONE, command_top,
	  "watch the devices, jobs and queue, on the full screen",
	  "allot top [OPTION]...\n\n"
	  "Press ? for its keys, and q to quit." },
	{ "cancel", IN_CANCEL, OPERANDS_AMONG_OPTIONS, command_cancel,
	  "end one's own jobs and sweeps, with all of their processes",
	  "allot cancel [OPTION]... ID...|--mine" },
	{ "logs", IN_LOGS, OPERANDS_AMONG_OPTIONS, command_logs,
	  "print the output of a submitted job, or of a sweep's task",
	  "allot logs [OPTION]... ID [TASK]" },
	{ "wait", IN_WAIT, OPERANDS_AMONG_OPTIONS, command_wait,
	  "wait until submitted jobs or sweeps have ended",
	  "allot wait [OPTION]... ID...|--mine\n\n"
	  "The status is the job's own; or for several, 1 if any of them did not succeed." },
	{ "bump", IN_BUMP, OPERANDS_AMONG_OPTIONS, command_bump,
	  "put a waiting job first among one's own",
	  "allot bump [OPTION]... ID" },
	{ "drain", IN_DRAIN, OPERANDS_AMONG_OPTIONS, command_drain,
	  "take devices out of service, once their jobs have finished",
	  "allot drain [OPTION]... LIST --reason TEXT\n"
	  "       allot drain [OPTION]...\n\n"
	  "LIST has ids, or indices as 'allot ls' shows them. With none, the drains are listed." },
	{ "undrain", IN_UNDRAIN, OPERANDS_AMONG_OPTIONS, command_undrain,
	  "put drained devices back into service",
	  "allot undrain [OPTION]... LIST" },
	{ "usage", IN_USAGE, OPERANDS_NONE, command_usage,
	  "add up GPU hours, idle hours and jobs",
	  "allot usage [OPTION]..." },
	{ "can", IN_CAN, OPERANDS_AMONG_OPTIONS, command_can,
	  "say whether the devices have a feature, and if not, why",
	  "allot can [OPTION]... [FEATURE]...\n\n"
	  "A FEATURE is a name, a comparison ('cuda>=12.6', 'cc>=8.0', 'driver>=550'), or runs-cuda=12.4.\n"
	  "With none, all names are listed. The status is 0 for yes, 1 for no, and 3 for unknown." },
	{ "pick", IN_PICK, OPERANDS_AMONG_OPTIONS, command_pick,
	  "print the first label whose features all hold",
	  "allot pick [OPTION]... LABEL=FEATURE[,FEATURE]... [LABEL]" },
	{ "mig", IN_MIG, OPERANDS_AMONG_OPTIONS, command_mig,
	  "show and change the cards' MIG partitions",
	  "allot mig profiles|show [OPTION]...\n"
	  "       allot mig apply [OPTION]... --device LIST PROFILE[:COUNT]...\n"
	  "       allot mig apply [OPTION]... -f FILE [-c NAME]\n"
	  "       allot mig off [OPTION]... --device LIST\n\n"
	  "apply states a card's whole layout, as in '3g.20gb 1g.5gb:max'. Partitions that are in use are\n"
	  "never touched. The status is 75 if a change of mode awaits a reset or reboot." },
	{ "topo", IN_TOPO, OPERANDS_NONE, command_topo,
	  "show how the devices are linked, and their CPUs",
	  "allot topo [OPTION]..." },
	{ "doctor", IN_CHECKUP, OPERANDS_NONE, command_doctor,
	  "say what is wrong with this machine, and how to fix it",
	  "allot doctor [OPTION]..." },
	{ "selftest", IN_CHECKUP, OPERANDS_NONE, command_selftest,
	  "check allot's answers against NVIDIA's own driver",
	  "allot selftest [OPTION]..." },
	{ "snapshot", IN_CHECKUP, OPERANDS_NONE, command_snapshot,
	  "record this machine, for --machine FILE or a bug report",
	  "allot snapshot [OPTION]... > FILE" },
	{ "export", IN_EXPORT, OPERANDS_AMONG_OPTIONS, command_export,
	  "describe this machine as another tool's configuration, or as metrics",
	  "allot export hq|gres|cdi|prometheus [OPTION]...\n\n"
	  "hq is words for 'hq worker start $(allot export hq)'. gres is lines for Slurm's gres.conf.\n"
	  "cdi is a spec for Podman, Docker and other container runtimes, to be kept in /etc/cdi.\n"
	  "prometheus is metrics for node_exporter's textfile collector." },
	/* clang-format on */
};

static int print_overview(int fd)
{
	SCOPED_TEXT out = { 0 };

	text_add(&out,
		 "allot finds the GPUs that you may use, and hands them to jobs so that no two collide.\n\n"
		 "Usage: allot COMMAND [OPTION]...\n\n");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		text_printf(&out, "  %-10s%s\n", commands[i].name, commands[i].summary);
	text_add(&out,
		 "\n'allot COMMAND --help' lists a command's options, and 'allot --version' the version.\n"
		 "To try it without a GPU: allot ls --machine a100x4\n");
	return text_write(&out, fd) < 0 || fd == STDERR_FILENO ? EXIT_USAGE : EXIT_SUCCESS;
}

static int print_help(const struct subcommand *command)
{
	SCOPED_TEXT out = { 0 };

	text_printf(&out, "allot %s: %s\n\nUsage: %s\n\nOptions:\n", command->name, command->summary,
		    command->usage);
	settings_describe(&out, command->place);
	if (command->place & (IN_LS | IN_PS)) {
		text_add(&out, "\nColumns:\n");
		columns_describe(&out, command->place == IN_LS ? device_columns : lease_columns);
	} else if (command->place & (IN_RUN | IN_SUBMIT | IN_MAP)) {
		text_add(&out, "\nA SIZE is like 20G or 512M. A TIME is like 90s, 5m, 1h30m or 01:30:00.\n");
	}
	return print_result(&out);
}

static int print_version(void)
{
	SCOPED_TEXT out = { 0 };

	text_add(&out, "allot " ALLOT_VERSION "\n");
	return print_result(&out);
}

static const struct subcommand *find_command(const char *name, struct error *error)
{
	struct spelling spelling = { .word = name };

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (spelling_offer(&spelling, commands[i].name))
			return &commands[i];
	spelling_fail(&spelling, "command", error);
	return NULL;
}

static bool ends_options(const struct subcommand *command, const struct settings *settings)
{
	if (command->operands == OPERANDS_EITHER)
		return settings->each || settings->table || *find_value_lists(settings->operands);
	return command->operands == OPERANDS_END_OPTIONS;
}

/* `gathered` has room for every word, and takes the operands that stand among options. */
static int parse(const struct subcommand *command, struct settings *settings, char **gathered,
		 struct error *error)
{
	size_t count = 0;

	do {
		if (settings_parse(settings, settings->operands + 1, command->place, error) < 0)
			return -1;
		if (count == 0 && ends_options(command, settings))
			return 0;
		if (*settings->operands && command->operands == OPERANDS_NONE)
			return fail(error, ERROR_INPUT, NULL, "unexpected '%s'; see 'allot %s --help'",
				    *settings->operands, command->name);
		gathered[count] = *settings->operands;
	} while (gathered[count++]);
	settings->operands = gathered;
	return 0;
}

/* Otherwise the first file that allot opened would become its stdout. Jobs still find them closed. */
static void occupy_closed_stdio(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDONLY | O_CLOEXEC);
}

int main(int argc, char **argv)
{
	struct settings settings = settings_default();
	struct error error;

	if (argc == 4 && equal(argv[1], HELPER_FLAG) && vendors_find_query(argv[2]))
		return helper_serve(vendors_find_query(argv[2])->answer, argv[2], argv[3]);
	if (argc < 2)
		return print_overview(STDERR_FILENO);
	if (equal(argv[1], "--version"))
		return print_version();
	occupy_closed_stdio();
	settings.is_agent = equal(argv[1], AGENT_FLAG);
	if (settings_parse(&settings, argv + 1 + settings.is_agent, IN_PRELUDE, &error) < 0)
		return report_error(&error);
	if (*settings.operands && equal(*settings.operands, "help")) {
		settings.help = true;
		settings.operands++;
	}
	if (!*settings.operands)
		return print_overview(settings.help ? STDOUT_FILENO : STDERR_FILENO);

	const struct subcommand *command = find_command(*settings.operands, &error);

	if (!command)
		return report_error(&error);

	SCOPED_MEMORY char **gathered = calloc(argc, sizeof *gathered);

	/* What is recorded and printed of the invocation is what the user once typed. */
	if (settings.replacing)
		argv[2] = argv[0];
	settings.invocation = argv + (settings.replacing ? 2 : 0);
	if ((gathered ? parse(command, &settings, gathered, &error) : fail_memory(&error)) < 0) {
		log_error(&error);
		/* These two exit as their command does, so their own failures need a status of their own. */
		return command->place & (IN_RUN | IN_BIND) ? EXIT_LAUNCH_FAILED : EXIT_USAGE;
	}
	return settings.help ? print_help(command) : command->run(&settings);
}
