#include "sweep/input/template.h"

#include <ctype.h>

#include "base/escape.h"
#include "base/log.h"

enum piece_kind {
	PIECE_TEXT,
	PIECE_VALUE,
	PIECE_POSITION,
	PIECE_PORT,
	PIECE_END, /* of an argument */
};

struct piece {
	enum piece_kind kind;
	const char *text; /* for a value, one of the endings */
	size_t length;
	size_t value;
};

/* GNU parallel's: a path's folder, its name without the extension, its name, and it without the extension. */
static const char *const endings[] = { "//", "/.", "/", ".", "" };

struct parser {
	struct template *template;
	bool uses_lists;
	bool uses_table;
	bool has_warned;
	bool out_of_memory;
};

/* What is between the brace at `at` and its partner, or NULL. ${1} is a shell's own. */
static char *read_braces(const char *word, const char *at)
{
	size_t length = *at == '{' ? strcspn(at + 1, "{}") : 0;

	return *at == '{' && at[1 + length] == '}' && (at == word || at[-1] != '$') ? strndup(at + 1, length)
										    : NULL;
}

static const char *cut_ending(char *name)
{
	const char *const *ending = endings;
	size_t length = strlen(name);

	while (strlen(*ending) > length || !equal(name + length - strlen(*ending), *ending))
		ending++;
	name[length - strlen(*ending)] = '\0';
	return *ending;
}

/* Unlike JSON, a brace expansion or most programs for awk. */
static bool looks_like_name(const char *name)
{
	for (const unsigned char *at = (const unsigned char *)name; *at; at++)
		if (!isalnum(*at) && *at < 0x80 && !strchr("_-. ", *at))
			return false;
	return *name && !strchr("0123456789-. ", *name) && !strstr(name, "..");
}

void template_find_names(struct names *names, char *const *command)
{
	for (; *command; command++) {
		for (const char *at = *command; *at; at++) {
			SCOPED_MEMORY char *name = read_braces(*command, at);

			if (!name)
				continue;
			names_add_once(names, name);
			cut_ending(name);
			names_add_once(names, name);
		}
	}
}

static void add_piece(struct parser *parser, struct piece piece)
{
	struct template *template = parser->template;
	struct piece *last = template->piece_count ? &template->pieces[template->piece_count - 1] : NULL;

	if (last && last->kind == PIECE_TEXT && piece.kind == PIECE_TEXT &&
	    last->text + last->length == piece.text)
		last->length += piece.length;
	else if ((last = APPEND(template->pieces, template->piece_count)))
		*last = piece;
	parser->out_of_memory |= !last;
}

static void add_lists(struct parser *parser, size_t first, size_t end, const char *ending, bool as_arguments)
{
	size_t cells = parser->template->table ? parser->template->table->header.width : 0;

	parser->uses_lists = true;
	for (size_t i = first; i < end; i++) {
		if (i > first)
			add_piece(parser, (struct piece){ as_arguments ? PIECE_END : PIECE_TEXT, " ", 1, 0 });
		add_piece(parser, (struct piece){ PIECE_VALUE, ending, .value = cells + i });
	}
}

/* These return 1 if they took the placeholder, 0 if it is not theirs, and -1 on failure. */

static int take_column(struct parser *parser, const char *name, const char *ending, struct error *error)
{
	int column = parameters_find_column(parser->template->table, name, error);

	if (column < 0)
		return error->code == ERROR_IMPOSSIBLE ? 0 : -1;
	parser->uses_table = true;
	add_piece(parser, (struct piece){ PIECE_VALUE, ending, .value = column });
	return 1;
}

static int take_unknown_name(struct parser *parser, const char *name, const char *ending, struct error *error)
{
	if (parser->template->table) {
		int taken = take_column(parser, name, ending, error);

		error->code = ERROR_INPUT;
		return taken ?: -looks_like_name(name);
	}
	if (looks_like_name(name) && !parser->has_warned) {
		parser->has_warned = true;
		log_message("{%.80s%s} is passed as it is, since there is no --table to have such a column; "
			    "the values after ::: are {1}, {2} and so on",
			    name, ending);
	}
	return 0;
}

static int take_placeholder(struct parser *parser, char *name, bool is_whole_word, struct error *error)
{
	struct template *template = parser->template;
	size_t lists = template->list_count;
	int taken = template->table && !equal(name, "#") ? take_column(parser, name, "", error) : 0;

	if (taken)
		return taken;
	if (equal(name, "#") || equal(name, "port")) {
		template->has_port |= *name == 'p';
		add_piece(parser, (struct piece){ .kind = *name == '#' ? PIECE_POSITION : PIECE_PORT });
		return 1;
	}
	if (equal(name, "%") && (lists > 0 || template->table))
		return fail(error, ERROR_INPUT,
			    "leave it out: each task sees only the devices that it has leased",
			    "{%%} is GNU parallel's slot number, and allot has none");

	const char *ending = cut_ending(name);
	uint64_t list = 0;

	if (*name && !scan_whole(name, &list))
		return take_unknown_name(parser, name, ending, error);
	if (list > lists && (lists > 0 || template->table))
		return fail(error, ERROR_INPUT, lists > 0 ? NULL : "name a table's column by its heading",
			    "{%s%s} names a list of values, but there %s %s%zu", name, ending,
			    lists == 1 ? "is" : "are", lists > 0 ? "only " : "", lists);
	if (lists == 0 || (*name && list == 0))
		return 0;
	add_lists(parser, list ? list - 1 : 0, list ?: lists, ending, is_whole_word);
	return 1;
}

static int parse_word(struct parser *parser, const char *word, struct error *error)
{
	for (const char *at = word; *at;) {
		SCOPED_MEMORY char *name = read_braces(word, at);
		size_t length = name ? strlen(name) + 2 : 1;

		/* With a table, {{print}} is how to write {print}. */
		if (name && parser->template->table && at > word && at[-1] == '{' && at[length] == '}' &&
		    looks_like_name(name)) {
			add_piece(parser, (struct piece){ PIECE_TEXT, at + 1, length - 1, 0 });
			at += length + 1;
			continue;
		}

		int taken = name ? take_placeholder(parser, name, at == word && !at[length], error) : 0;

		if (taken < 0)
			return -1;
		if (!taken)
			add_piece(parser, (struct piece){ PIECE_TEXT, at, length, 0 });
		at += length;
	}
	add_piece(parser, (struct piece){ .kind = PIECE_END });
	return 0;
}

int template_parse(struct template *template, char *const *command, struct error *error)
{
	struct parser parser = { .template = template };

	for (; *command; command++)
		if (parse_word(&parser, *command, error) < 0)
			return -1;
	if (template->table && !parser.uses_table)
		return fail(error, ERROR_INPUT, NULL,
			    "the command uses no column of %s; name one in braces, as in {%.80s}",
			    template->table->lines.name,
			    template->table->header.cells[template->table->header.width - 1]);
	if (template->list_count > 0 && !parser.uses_lists) {
		add_lists(&parser, 0, template->list_count, "", true);
		add_piece(&parser, (struct piece){ .kind = PIECE_END });
	}
	return parser.out_of_memory ? fail_memory(error) : 0;
}

static void add_value(struct text *out, const char *start, const char *ending)
{
	const char *name = basename(start);
	const char *end = name + strlen(name);
	const char *dot = strrchr(name, '.');

	if (equal(ending, "//")) {
		text_append(out, name > start ? start : ".", MAX(name - start - 1, 1));
		return;
	}
	if (strchr(ending, '/'))
		start = name;
	if (strchr(ending, '.') && dot && dot > name)
		end = dot;
	text_append(out, start, end - start);
}

/* The port is known only once the task has its lease, so a command that names it goes through a shell. */
int template_fill(struct template *template, const char *const *values, size_t position,
		  struct task_text *task, struct error *error)
{
	struct text *words = &template->words;
	struct text *line = &template->line;
	size_t quoted = 0; /* how much of the words is in the line */

	text_truncate(words, 0);
	text_truncate(line, 0);
	for (size_t i = 0; i < template->piece_count; i++) {
		const struct piece *piece = &template->pieces[i];

		if (piece->kind == PIECE_TEXT) {
			text_append(words, piece->text, piece->length);
		} else if (piece->kind == PIECE_VALUE) {
			add_value(words, values[piece->value], piece->text);
		} else if (piece->kind == PIECE_POSITION) {
			text_printf(words, "%zu", position);
		} else {
			bool is_beside_port =
				piece->kind == PIECE_PORT || (i > 0 && piece[-1].kind == PIECE_PORT);

			if (words->length > quoted || !is_beside_port)
				escape_shell(line, text_string(words) + quoted);
			text_add(line, piece->kind == PIECE_PORT ? PORT_VARIABLE : " ");
			text_append(words, "", piece->kind == PIECE_END);
			quoted = words->length;
		}
	}
	if (words->failed || line->failed)
		return fail_memory(error);
	text_truncate(line, line->length - 1);
	if (line->length > LONGEST_LINE)
		return fail(error, ERROR_INPUT, "pass the name of a file instead",
			    "task %zu is longer than 100 KiB", position);
	task->line = line->data;
	task->words = template->has_port ? NULL : words;
	return 0;
}

void template_free(struct template *template)
{
	free(template->pieces);
	text_free(&template->words);
	text_free(&template->line);
}
