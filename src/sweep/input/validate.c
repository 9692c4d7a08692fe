#include "sweep/input/validate.h"

#include "base/words.h"
#include "job/masks.h"

#define ONE_LINE "write it on one line, put it in a script, or have it print the commands into 'allot map -'"
#define IN_SETUP "put it in --setup, which runs before each line, or join it to a command with &&"

/* The state of parsing one line. */
struct parser {
	const char *cursor;
	struct token last;
	bool at_command; /* the next word is a command's name */
	bool in_pattern; /* in a case pattern, which ends with an unmatched bracket */
	int blocks;      /* open loops, conditions and braces */
	int brackets;
	int function_body; /* the depth of `blocks` in a function's body; 0 outside one */
	bool does_work;
	struct token inert; /* the first command that only changes its own shell */
};

static bool only_changes_shell(const struct parser *parser, struct token name)
{
	const char *rest = parser->cursor;
	struct token verb = token_next(&rest);

	if (token_is(name, " conda mamba micromamba pyenv spack module "))
		return token_is(
			verb,
			" activate deactivate shell load unload add purge use swap switch restore reset ");
	return token_is(name, " cd pushd popd export unset set source . alias shopt declare typeset readonly "
			      "local ulimit umask"
			      " trap wait ml workon deactivate ");
}

/* Moves past "NAME()" or "function NAME" if a brace follows. */
static bool takes_function_head(struct parser *parser, struct token word)
{
	const char *rest = parser->cursor;
	bool is_head = token_is(word, " function ") && token_next(&rest).kind == TOKEN_WORD;
	struct token next = token_next(&rest);

	if (token_is(next, " ( ")) {
		is_head = token_is(token_next(&rest), " ) ");
		next = token_next(&rest);
	}
	if (!is_head || !token_is(next, " { "))
		return false;
	parser->cursor = next.start;
	parser->function_body = parser->function_body ?: parser->blocks + 1;
	return true;
}

static int take_command(struct parser *parser, struct token word, struct error *error)
{
	if (token_is(word, " for while until select if case { ")) {
		parser->blocks++;
		parser->at_command = !token_is(word, " for select case ");
		parser->in_pattern = token_is(word, " case ");
		return 0;
	}
	if (token_is(word, " done fi esac } do then else elif ")) {
		if (parser->blocks == 0)
			return fail(error, ERROR_INPUT, ONE_LINE,
				    "'%.*s' belongs to a loop or block on another line", (int)word.length,
				    word.start);
		parser->blocks -= token_is(word, " done fi esac } ");
		if (parser->blocks < parser->function_body)
			parser->function_body = 0;
		return 0;
	}
	if (token_is(word, " ! time "))
		return 0;

	bool prepares = token_is_assignment(word) || takes_function_head(parser, word);

	if (prepares || only_changes_shell(parser, word))
		parser->inert = parser->inert.length ? parser->inert : word;
	else if (!(token_is(word, " exit true : ") && token_is(parser->last, " || ")))
		parser->does_work |= !parser->function_body;
	parser->at_command = prepares;
	return 0;
}

static int take_token(struct parser *parser, struct token token, struct error *error)
{
	if (token.kind == TOKEN_UNCLOSED)
		return fail(error, ERROR_INPUT, "close it on this line, or end the line with a backslash",
			    "a %s (%c) is left open", strchr("({", token.opener) ? "bracket" : "quote",
			    token.opener);
	if (token.kind == TOKEN_REDIRECTION && token_is(token, " << ") && parser->brackets == 0)
		return fail(error, ERROR_INPUT, "put the command in a script",
			    "a here-document takes more than one line");
	if (parser->in_pattern && !token_is(token, " esac ")) {
		parser->in_pattern = !token_is(token, " ) ");
		parser->at_command = true;
		return 0;
	}
	parser->in_pattern = token.kind == TOKEN_OPERATOR && token_is(token, " ;; ;& ");
	if (token.kind == TOKEN_OPERATOR) {
		parser->brackets += token_is(token, " ( ") - (token_is(token, " ) ") && parser->brackets > 0);
		parser->at_command = true;
	}
	if (token.kind != TOKEN_WORD || parser->last.kind == TOKEN_REDIRECTION)
		return 0;
	return parser->at_command ? take_command(parser, token, error) : 0;
}

static int parse_line(struct parser *parser, const char *line, struct error *error)
{
	*parser = (struct parser){ .cursor = line, .at_command = true };
	for (struct token token; (token = token_next(&parser->cursor)).kind != TOKEN_END;
	     parser->last = token)
		if (take_token(parser, token, error) < 0)
			return -1;
	if (parser->blocks > 0 || parser->brackets > 0)
		return fail(
			error, ERROR_INPUT, ONE_LINE,
			"a loop or block starts here and does not end, but each line is a task of its own");
	if (token_is(parser->last, " && || | |& ") || parser->last.kind == TOKEN_REDIRECTION)
		return fail(error, ERROR_INPUT, "to go on in the next line, end this one with a backslash",
			    "the line ends with '%.*s'", (int)parser->last.length, parser->last.start);
	return masks_validate_line(line, error);
}

/*
 * Refuses a line that looks like the rest of the previous one. That line would run without its options, and
 * might well succeed.
 */
static int refuse_fragment(const struct parser *parser, const char *line, struct error *error)
{
	struct token first = token_next(&line);

	if (first.start[0] != '-' && !token_is(first, " && || | |& ") &&
	    (first.kind != TOKEN_REDIRECTION || parser->does_work))
		return 0;
	return fail(error, ERROR_INPUT,
		    "if it goes on from the line before, end that with a backslash, with no comment or blank "
		    "line between",
		    "the line starts with '%.*s', which is no command", (int)MIN(first.length, 60),
		    first.start);
}

int validate_line(const char *line, struct error *error)
{
	struct parser parser;

	if (parse_line(&parser, line, error) < 0 || refuse_fragment(&parser, line, error) < 0)
		return -1;
	if (token_is(parser.last, " & "))
		return fail(error, ERROR_INPUT, "remove it: allot runs the lines side by side itself",
			    "with a trailing '&' the task would count as done before its command is");
	if (parser.does_work || parser.inert.length == 0)
		return 0;
	if (token_is(parser.inert, " wait "))
		return fail(error, ERROR_INPUT,
			    "remove it; where one stage must follow another, make each a sweep",
			    "'wait' would wait for nothing, since each line has a shell of its own");
	return fail(error, ERROR_INPUT, IN_SETUP,
		    "'%.60s' would do nothing, since each line has a shell of its own", line);
}

int validate_setup(const char *commands, struct error *error)
{
	struct parser parser;

	return parse_line(&parser, commands, error);
}

int validate_arguments(char *const *arguments, struct error *error)
{
	const char *program = arguments[0];

	if (strchr(program, ' ') && !strchr(program, '/'))
		return fail(error, ERROR_INPUT,
			    "give its words apart; for a shell, write: sh -c 'COMMAND \"$1\"' sh {}",
			    "'%.60s' is not a program, and no shell is there to split it", program);
	return masks_validate_arguments(arguments, error);
}
