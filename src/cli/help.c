#include "cli/help.h"

#include "cli/options.h"
#include "show/columns.h"

void help_add_overview(struct text *out)
{
	text_add(out, PURPOSE "\n\nUsage: allot COMMAND [OPTION]...\n");
	FOR_EACH_SUBCOMMAND (command) {
		if (command->heading)
			text_printf(out, "\n%s:\n", command->heading);
		text_printf(out, "  %-10s%s\n", command->name, command->summary);
	}
	text_add(out, "\n'allot COMMAND --help' has a command's options and examples. "
		      "'allot --version' prints the\nversion. "
		      "To try allot without a GPU: allot ls --machine a100x4\n");
}

void help_add_command(struct text *out, const struct subcommand *command)
{
	struct option_set options = settings_options(command->place);

	text_printf(out, "allot %s: %s\n\n", command->name, command->summary);
	for (const char *const *usage = command->usages; *usage; usage++)
		text_printf(out, "%6s allot %s %s\n", usage == command->usages ? "Usage:" : "", command->name,
			    *usage);
	if (command->notes)
		text_printf(out, "\n%s\n", command->notes);
	text_add(out, "\nOptions:\n");
	options_describe(out, &options);
	if (command->columns) {
		text_add(out, "\nColumns:\n");
		columns_describe(out, command->columns);
	}
	text_add(out, "\nExamples:\n");
	for (const struct example *example = command->examples; example->line; example++)
		text_printf(out, "  %s:\n    %s\n", example->meaning, example->line);
}
