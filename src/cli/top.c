/* allot top */
#include "top/top.h"
#include "cli/commands.h"

static int run_on(uint32_t id, int (*command)(const struct settings *settings),
		  const struct settings *settings)
{
	struct label word = lease_id_label(id);
	struct settings own = *settings;

	own.operands = (char *[]){ word.text, NULL };
	return command(&own);
}

static int cancel(uint32_t id, const void *settings)
{
	return run_on(id, command_cancel, settings);
}

static int bump(uint32_t id, const void *settings)
{
	return run_on(id, command_bump, settings);
}

int command_top(const struct settings *settings)
{
	SCOPED_CONTEXT context = NO_CONTEXT;
	struct error error;

	if (!screen_of(STDOUT_FILENO).is_terminal || !isatty(STDIN_FILENO)) {
		log_message("top needs a terminal; "
			    "elsewhere use 'allot ps' and 'allot ls', which also take --json");
		return EXIT_USAGE;
	}
	if (open_context(&context, settings, &error) < 0 || context_read_leases(&context, &error) < 0)
		return report_error(&error);
	top_run(&(struct top){ &context,
			       { "cancel", "cancelled", cancel },
			       { "bump", "bumped", bump },
			       settings,
			       .user = settings->user });
	return EXIT_SUCCESS;
}
