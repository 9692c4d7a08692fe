#include "show/columns.h"

#include <ctype.h>

#include "base/options.h"
#include "base/scan.h"

int columns_choose(struct column_choice *choice, const char *names, const char *const *known,
		   struct error *error)
{
	choice->count = 0;
	for (const char *at = names; at; at = scan_next_item(at)) {
		char name[64];

		COPY_ITEM(name, at);

		int position = read_choice(name, "column", known, error);

		if (position < 0)
			return -1;
		if (choice->count == MOST_COLUMNS)
			return fail(error, ERROR_INPUT, NULL, "more than %d columns", MOST_COLUMNS);
		choice->positions[choice->count++] = position;
	}
	return 0;
}

void columns_add_headings(struct table *table, const struct column_choice *choice, const char *const *known)
{
	SCOPED_TEXT headings = { 0 };

	for (size_t c = 0; c < choice->count; c++) {
		text_separate(&headings, ",");
		for (const char *letter = known[choice->positions[c]]; *letter; letter++)
			text_add_char(&headings, (char)toupper((unsigned char)*letter));
	}
	table_add_headings(table, text_string(&headings));
}

void columns_describe(struct text *out, const char *const *known)
{
	for (size_t i = 0; known[i]; i++)
		text_printf(out, "%s%s", i == 0 ? "  " : i % 12 == 0 ? ",\n  " : ", ", known[i]);
	text_add_char(out, '\n');
}
