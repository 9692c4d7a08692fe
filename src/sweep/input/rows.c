#include "sweep/input/rows.h"

#define QUOTE_REMEDY "put the whole cell in quotes, and double each quote inside it"

/* Spreadsheets and web pages leave no-break spaces around text. */
static size_t blank_at(const char *at, char separator)
{
	if (*at == ' ' || (*at == '\t' && separator != '\t'))
		return 1;
	return at[0] == '\xc2' && at[1] == '\xa0' ? 2 : 0;
}

static char *skip_blanks(char *at, char separator)
{
	for (size_t length; (length = blank_at(at, separator));)
		at += length;
	return at;
}

static char *read_plain_cell(struct text *out, char *start, char separator)
{
	char *kept = start;
	char *at = start;

	while (*(at = skip_blanks(at, separator)) && *at != separator)
		kept = ++at;
	text_append(out, start, kept - start);
	return at;
}

/* `at` is just after the opening quote. Returns the end of the cell, perhaps on a later line; or NULL. */
static char *read_quoted_cell(struct text *out, char *at, struct lines *lines, char separator,
			      struct error *error)
{
	for (;;) {
		char *quote = strchrnul(at, '"');

		text_append(out, at, quote - at);
		if (quote[0] && quote[1] != '"') {
			at = skip_blanks(quote + 1, separator);
			if (!*at || *at == separator)
				return at;
			fail(error, ERROR_INPUT, QUOTE_REMEDY, "a cell goes on after its closing quote");
			return NULL;
		}
		text_add_char(out, *quote ? '"' : '\n');
		if (*quote) {
			at = quote + 2;
		} else if (out->length > LONGEST_LINE || lines_next(lines, &at, error) != NEXT_READY) {
			fail(error, ERROR_INPUT, QUOTE_REMEDY, "a quote is never closed");
			return NULL;
		}
	}
}

static enum next split(struct row *row, char *at, struct lines *lines, char separator, struct error *error)
{
	struct text *packed = &row->packed;

	text_truncate(packed, 0);
	row->count = row->width = 0;
	do {
		size_t start = packed->length;

		at = skip_blanks(at, separator);
		at = *at == '"' ? read_quoted_cell(packed, at + 1, lines, separator, error)
				: read_plain_cell(packed, at, separator);
		row->has_bad_quote = !at;
		if (!at)
			return NEXT_FAILED;
		row->count++;
		row->width = packed->length > start ? row->count : row->width;
		text_add_char(packed, '\0');
	} while (*at++);
	if (packed->failed)
		return fail_memory(error);
	if (row->width > MOST_COLUMNS)
		return fail(error, ERROR_INPUT, "leave out those that the command does not use",
			    "there are more than %d columns", MOST_COLUMNS);
	row->count = MIN(row->count, MOST_COLUMNS);
	at = packed->data;
	for (size_t i = 0; i < row->count; i++, at += strlen(at) + 1)
		row->cells[i] = at;
	return NEXT_READY;
}

enum next row_read(struct row *row, struct lines *lines, char separator, struct error *error)
{
	enum next result;
	char *line;

	row->has_bad_quote = false;
	do {
		result = lines_next(lines, &line, error);
		row->line = lines->number;
		if (result == NEXT_READY)
			result = split(row, line, lines, separator, error);
	} while (result == NEXT_READY && row->width == 0);
	return result;
}

void row_free(struct row *row)
{
	text_free(&row->packed);
}
