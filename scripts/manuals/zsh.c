/* The specifications that completions/allot.zsh.in hands to _arguments. */
#include "base/escape.h"

#include "manuals.h"

/* Adds the string with a backslash before each of the special characters. */
static void add_escaped(struct text *out, const char *string, const char *special)
{
	for (; *string; string++)
		text_printf(out, "%s%c", strchr(special, *string) ? "\\" : "", *string);
}

static void add_action(struct text *out, const char *placeholder, const struct subcommand *command)
{
	SCOPED_OFFER offer = offer_for(placeholder, command);

	text_add_char(out, ':');
	add_escaped(out, placeholder, ":");
	text_printf(out, ":{%s%s%s%s - %s}", offer.has_jobs ? "_allot_jobs; " : "",
		    offer.kind == OFFER_FILES ? "_files; " : "",
		    offer.kind == OFFER_FOLDERS ? "_files -/; " : "",
		    offer.kind == OFFER_LIST ? "_sequence compadd" : "compadd", text_string(&offer.words));
}

static void add_line(struct text *out, struct text *specification)
{
	text_add(out, "\t\t");
	escape_shell(out, text_string(specification));
	text_add_char(out, '\n');
	text_truncate(specification, 0);
}

static void add_options(struct text *out, const struct subcommand *command)
{
	struct option_set options = settings_options(command->place);
	SCOPED_TEXT specification = { 0 };

	FOR_EACH_PUBLIC_OPTION (option, &options) {
		SCOPED_TEXT rest = { 0 };

		text_add_char(&rest, '[');
		add_escaped(&rest, option->help, "[]");
		text_add_char(&rest, ']');
		if (option->value)
			add_action(&rest, option->value, command);
		text_printf(&specification, "*%s%s%s", option->name, option->value ? "=" : "",
			    text_string(&rest));
		add_line(out, &specification);
		if (option->letter) {
			text_printf(&specification, "*-%c%s%s", option->letter, option->value ? "+" : "",
				    text_string(&rest));
			add_line(out, &specification);
		}
	}
}

static void add_command(struct text *out, const struct subcommand *command)
{
	SCOPED_TEXT operands = { 0 };

	text_printf(out, "\t'%s') launches=%s specs=(\n", command->name,
		    takes_command_line(command) ? "1" : "");
	add_options(out, command);
	if (command->verbs || command->operand) {
		text_add(&operands, command->verbs ? "1" : "*");
		add_action(&operands, command->verbs ?: command->operand, command);
		add_line(out, &operands);
	}
	if (command == &prelude)
		text_add(out, "\t\t'--version[print the version]'\n");
	else if (command->verbs)
		text_add(out, "\t\t'*: : '\n");
	else if (command->operands == OPERANDS_END_OPTIONS)
		text_add(out, "\t\t'(-)1:command:_command_names -e' '*::argument:_normal'\n");
	text_add(out, "\t) ;;\n");
}

void add_zsh_tables(struct text *out)
{
	SCOPED_TEXT description = { 0 };

	text_add(out, "local -a subcommands=(\n");
	FOR_EACH_SUBCOMMAND (command) {
		text_printf(&description, "%s:%s", command->name, command->summary);
		add_line(out, &description);
	}
	text_add(out, ")\n\n_allot_describe_command() {\n\tcase $1 in\n");
	add_command(out, &prelude);
	FOR_EACH_SUBCOMMAND (command)
		add_command(out, command);
	text_add(out, "\t*) return 1 ;;\n\tesac\n}\n");
}
