/* The man pages, in roff. */
#include <ctype.h>

#ifdef WITH_PLUGIN
#include "kubelet/options.h"
#endif

#include "manuals.h"

/* The \& keeps a line that starts with a dot from being read as a request. */
static void add_roff(struct text *out, const char *string)
{
	text_add(out, "\\&");
	for (const char *at = string; *at; at++) {
		if (*at == '\\')
			text_add(out, "\\e");
		else if (*at == '-')
			text_add(out, "\\-");
		else if (*at == '\'')
			text_add(out, "\\(aq");
		else if (*at == '\n')
			text_add(out, at[1] == '\n' ? "\n.PP" : "\n\\&");
		else
			text_add_char(out, *at);
	}
}

/* Each % in the pattern stands for the next of the strings, which are plain text. The rest is roff. */
static void add_filled(struct text *out, const char *pattern, const char *const *strings)
{
	for (const char *at = pattern; *at; at++) {
		if (*at == '%')
			add_roff(out, *strings++);
		else
			text_add_char(out, *at);
	}
}

#define ADD(out, pattern, ...) add_filled(out, pattern, (const char *const[]){ __VA_ARGS__ })

static void add_start(struct text *out, const char *page, const char *summary)
{
	text_add(out, ".TH ");
	for (const char *at = page; *at; at++)
		text_add_char(out, (char)toupper((unsigned char)*at));
	text_add(out, " 1 \"\" \"allot " ALLOT_VERSION "\" \"User Commands\"\n.nh\n.ad l\n");
	ADD(out, ".SH NAME\n% \\- %\n.SH SYNOPSIS\n", page, summary);
}

static void add_description(struct text *out, const char *summary)
{
	text_printf(out, ".SH DESCRIPTION\n%c", toupper((unsigned char)*summary));
	ADD(out, "%.\n", summary + 1);
}

static void add_options(struct text *out, struct option_set options)
{
	text_add(out, ".SH OPTIONS\n");
	FOR_EACH_PUBLIC_OPTION (option, &options) {
		text_add(out, ".TP\n");
		if (option->letter)
			text_printf(out, "\\fB\\-%c\\fR, ", option->letter);
		ADD(out, "\\fB%\\fR \\fI%\\fR\n%\n", option->name, option->value ?: "", option->help);
	}
}

static void add_choices(struct text *out, const char *placeholder, const struct subcommand *command)
{
	SCOPED_OFFER offer = offer_for(placeholder, command);

	for (char *rest = offer.words.data; rest;) {
		add_roff(out, strsep(&rest, " "));
		text_add(out, rest ? ",\n" : "\n");
	}
}

void add_command_page(struct text *out, const struct subcommand *command)
{
	SCOPED_TEXT page = { 0 };

	text_printf(&page, "allot-%s", command->name);
	add_start(out, text_string(&page), command->summary);
	for (const char *const *usage = command->usages; *usage; usage++)
		ADD(out, "\\fBallot %\\fR %\n.br\n", command->name, *usage);
	add_description(out, command->summary);
	if (command->notes)
		ADD(out, ".PP\n%\n", command->notes);
	add_options(out, settings_options(command->place));
	if (command->columns) {
		text_add(out, ".SH COLUMNS\n");
		add_choices(out, "COLUMNS", command);
	}
	if (command->place == IN_CAN) {
		text_add(out, ".SH FEATURES\n");
		add_choices(out, "FEATURE", command);
	}
	text_add(out, ".SH EXAMPLES\n");
	for (const struct example *example = command->examples; example->line; example++)
		ADD(out, ".TP\n%:\n\\fB%\\fR\n", example->meaning, example->line);
	text_add(out, ".SH SEE ALSO\n.BR allot (1),\nfor the environment and the exit statuses.\n");
}

void add_main_page_start(struct text *out)
{
	add_start(out, "allot", "find the GPUs that you may use, and hand them to jobs");
	ADD(out, "\\fBallot\\fR COMMAND [OPTION]...\n.SH DESCRIPTION\n%\n", PURPOSE);
}

void add_main_page_tables(struct text *out)
{
	text_add(out, ".SH COMMANDS\n");
	FOR_EACH_SUBCOMMAND (command) {
		if (command->heading)
			ADD(out, ".SS %\n", command->heading);
		ADD(out, ".TP\n.BR allot\\-% (1)\n%\n", command->name, command->summary);
	}
	add_options(out, settings_options(prelude.place));
	text_add(out, ".TP\n.B \\-\\-version\nprint the version\n");
}

#ifdef WITH_PLUGIN
void add_plugin_page(struct text *out)
{
	add_start(out, "allot-kubelet", PLUGIN_SUMMARY);
	text_add(out, "\\fBallot\\-kubelet\\fR [OPTION]...\n");
	add_description(out, PLUGIN_SUMMARY);
	add_options(out, plugin_options);
	ADD(out, ".SH EXAMPLE\n\\fB%\\fR\n.SH SEE ALSO\n.BR allot (1)\n", PLUGIN_EXAMPLE);
}
#endif
