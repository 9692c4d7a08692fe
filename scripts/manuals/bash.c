/* The two tables that completions/allot.bash.in consults. */
#include "manuals.h"

static void add_offer(struct text *out, const char *placeholder, const struct subcommand *command)
{
	static const char *const kinds[] = { [OFFER_WORDS] = "words",
					     [OFFER_LIST] = "list",
					     [OFFER_FILES] = "files",
					     [OFFER_FOLDERS] = "folders" };
	SCOPED_OFFER offer = offer_for(placeholder, command);

	text_printf(out, "'%s%s %s'", kinds[offer.kind], offer.has_jobs ? "+jobs" : "",
		    text_string(&offer.words));
}

static void add_command(struct text *out, const struct subcommand *command)
{
	struct option_set options = settings_options(command->place);
	SCOPED_OFFER verbs = offer_for(command->verbs, command);

	if (command == &prelude) {
		FOR_EACH_SUBCOMMAND (each)
			text_printf(&verbs.words, "%s ", each->name);
	}
	text_printf(out, "\t'%s')\n\t\toptions='%s", command->name, command == &prelude ? "--version" : "");
	FOR_EACH_PUBLIC_OPTION (option, &options)
		text_printf(out, " %s", option->name);
	text_printf(out, "'\n\t\tverbs='%s' launches=%s\n\t\toperand=", text_string(&verbs.words),
		    takes_command_line(command) ? "1" : "");
	add_offer(out, command->operand, command);
	text_add(out, "\n\t\t;;\n");
}

static void add_values(struct text *out, const struct subcommand *command)
{
	struct option_set options = settings_options(command->place);

	FOR_EACH_PUBLIC_OPTION (option, &options) {
		if (!option->value)
			continue;
		text_printf(out, "\t%s:%s", command->name, option->name);
		if (option->letter)
			text_printf(out, " | %s:-%c", command->name, option->letter);
		text_add(out, ") offer=");
		add_offer(out, option->value, command);
		text_add(out, " ;;\n");
	}
}

static void add_function(struct text *out, const char *name, const char *subject,
			 void (*add_cases)(struct text *out, const struct subcommand *command))
{
	text_printf(out, "%s() {\n\tcase %s in\n", name, subject);
	add_cases(out, &prelude);
	FOR_EACH_SUBCOMMAND (command)
		add_cases(out, command);
	text_add(out, "\t*) return 1 ;;\n\tesac\n}\n");
}

void add_bash_tables(struct text *out)
{
	add_function(out, "_allot_describe_command", "$1", add_command);
	add_function(out, "_allot_describe_value", "$1:$2", add_values);
}
