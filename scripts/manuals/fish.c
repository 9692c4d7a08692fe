/* The completions that follow the functions of completions/allot.fish.in. */
#include "manuals.h"

/* It ends the line. */
static void add_description(struct text *out, const char *description)
{
	text_add(out, " -d '");
	for (const char *at = description; *at; at++)
		text_printf(out, "%s%c", strchr("\\'", *at) ? "\\" : "", *at);
	text_add(out, "'\n");
}

static void add_offer(struct text *out, const char *placeholder, const struct subcommand *command)
{
	SCOPED_OFFER offer = offer_for(placeholder, command);

	text_printf(out, offer.kind == OFFER_LIST ? " %s -a '(__allot_list %s)%s%s'" : " %s -a '%s%s%s'",
		    offer.kind == OFFER_FILES ? "-F" : "-f", text_string(&offer.words),
		    offer.kind == OFFER_FOLDERS ? " (__fish_complete_directories)" : "",
		    offer.has_jobs ? " (allot --complete-jobs 2>/dev/null)" : "");
}

static void add_options(struct text *out, const struct subcommand *command)
{
	struct option_set options = settings_options(command->place);

	FOR_EACH_PUBLIC_OPTION (option, &options) {
		text_printf(out, "complete -c allot -n '__allot_within %s' -l %s", command->name,
			    option->name + 2);
		if (option->letter)
			text_printf(out, " -s %c", option->letter);
		if (option->value) {
			text_add(out, " -r");
			add_offer(out, option->value, command);
		}
		add_description(out, option->help);
	}
}

static void add_operands(struct text *out, const struct subcommand *command)
{
	SCOPED_OFFER verbs = offer_for(command->verbs, command);

	if (command->verbs)
		text_printf(out,
			    "complete -c allot -n '__allot_within %s; and not __fish_seen_subcommand_from "
			    "%s' -a '%s'\n",
			    command->name, text_string(&verbs.words), text_string(&verbs.words));
	if (command->operand) {
		text_printf(out, "complete -c allot -n '__allot_within %s'", command->name);
		add_offer(out, command->operand, command);
		text_add_char(out, '\n');
	}
	if (takes_command_line(command))
		text_printf(out, "complete -c allot -n '__allot_launching %s' -a '(__allot_job)'\n",
			    command->name);
}

void add_fish_tables(struct text *out)
{
	text_add(out, "complete -c allot -n __allot_within -l version -d 'print the version'\n");
	add_options(out, &prelude);
	FOR_EACH_SUBCOMMAND (command) {
		text_printf(out, "complete -c allot -n __allot_within -a %s", command->name);
		add_description(out, command->summary);
		add_options(out, command);
		add_operands(out, command);
	}
}
