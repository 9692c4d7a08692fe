/* What run, submit and map check of a command before it waits for devices. */
#include <inttypes.h>

#include "base/escape.h"
#include "cli/commands.h"
#include "job/keeper/exec.h"
#include "shell/batch_script.h"
#include "shell/escapes.h"
#include "shell/masks.h"
#include "shell/servers.h"

static const char *prefix_to_run(const char *script)
{
	return access(script, X_OK) < 0 ? "bash " : strchr(script, '/') ? "" : "./";
}

int check_program(const char *program, struct error *error)
{
	int failure = exec_check(program);
	SCOPED_TEXT why = { 0 };

	if (failure == 0)
		return 0;
	exec_describe_failure(&why, failure, program);
	return fail(error, ERROR_INPUT, NULL, "%s", text_string(&why));
}

/* The user's own options, and then those that stand for the script's. */
static void add_options(struct text *out, const struct settings *settings, const struct batch_script *script,
			const char *command)
{
	bool in_hours = script->minutes % 60 == 0;
	char **word = settings->invocation;

	while (!equal(*word++, command))
		continue;
	for (; word < settings->operands && !equal(*word, "--"); word++) {
		text_add_char(out, ' ');
		escape_shell(out, *word);
	}
	if (batch_script_lacks_gpus(script, &settings->spec.request))
		text_printf(out, " -g %" PRIu64, script->gpus);
	if (script->minutes && settings->spec.request.timeout == FOREVER)
		text_printf(out, " --timeout %" PRIu64 "%s", script->minutes / (in_hours ? 60 : 1),
			    in_hours ? "h" : "m");
	if (script->at_once)
		text_printf(out, " -j %" PRIu64, script->at_once);
}

int check_batch_script(const struct settings *settings, const char *command, struct error *error)
{
	char *const *words = settings->operands;
	const char *path = exec_is_only_here(*words) ? *words : batch_script_path(words);
	struct batch_script script = batch_script_read(settings->no_check ? NULL : path);
	SCOPED_TEXT array = script.array;
	SCOPED_TEXT line = { 0 };

	/* A sweep's values take the place of the array. */
	if (equal(command, "map")) {
		text_truncate(&array, 0);
		script.at_once = 0;
	}
	if (array.length == 0 && !batch_script_lacks_gpus(&script, &settings->spec.request))
		return 0;
	text_add(&line, array.length == 0 ? command : equal(command, "submit") ? "map --detach" : "map");
	add_options(&line, settings, &script, command);
	text_printf(&line, " -- %s%s", array.length > 0 ? "env SLURM_ARRAY_TASK_ID={} " : "",
		    path == *words ? prefix_to_run(path) : "");
	escape_command(&line, words);
	text_printf(&line, "%s%s", array.length > 0 ? " ::: " : "", text_string(&array));
	return fail(error, ERROR_INPUT, NULL,
		    "%s asks for %s in its #SBATCH lines, which allot does not obey; add --no-check to "
		    "ignore them, or write: allot %s",
		    path, array.length > 0 ? "an array" : "more GPUs", text_string(&line));
}

int check_stays_in_lease(const struct job_spec *spec, const struct settings *settings, struct error *error)
{
	const char *warning = escape_warning(spec->command);

	if (!settings->no_check && (masks_validate_arguments(settings->operands, error) < 0 ||
				    escapes_validate(spec->command, error) < 0 ||
				    servers_validate(spec->command, &spec->request, error) < 0)) {
		log_error(error);
		return fail(error, ERROR_INPUT, "to run the command as it is, add --no-check",
			    "nothing was run");
	}
	if (warning)
		log_line(warning);
	return 0;
}
