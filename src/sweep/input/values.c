#include "sweep/input/values.h"

#include "base/fds.h"
#include "base/log.h"
#include "base/screen.h"
#include "sweep/input/lines.h"

#define BLANKS " \t"

void values_add(struct values *values, const char *value)
{
	text_append(&values->packed, value, strlen(value) + 1);
	values->count++;
}

/*
 * Copies the line without the blanks around it, which the user cannot see. Returns whether it had to be
 * recoded.
 */
static bool tidy(struct text *value, const char *line)
{
	const char *start = line + strspn(line, BLANKS);
	bool recoded = recode_legacy_line(value, start);

	if (!recoded)
		text_add(value, start);
	while (value->length > 0 && strchr(BLANKS, value->data[value->length - 1]))
		text_truncate(value, value->length - 1);
	return recoded;
}

int values_read(struct values *values, const char *path, struct error *error)
{
	SCOPED_FD fd = fds_open_input(path, error);
	SCOPED(lines_free) struct lines lines = { .fd = fd };
	SCOPED_TEXT value = { 0 };
	bool logged = false;
	enum next result;
	char *line;

	if (fd < 0)
		return -1;
	while ((result = lines_next(&lines, &line, error)) == NEXT_READY && values->count <= MAX_TASKS) {
		text_truncate(&value, 0);

		bool recoded = tidy(&value, line);

		if (value.length == 0)
			continue;
		/* A line that names an existing file, as from ls or find, is kept exactly as it is. */
		if (equal(value.data, line) || access(line, F_OK) == 0) {
			values_add(values, line);
			continue;
		}
		values_add(values, value.data);
		if (recoded && !logged)
			log_message("%s, line %zu: this is not UTF-8, and is read as Windows-1252", path,
				    lines.number);
		logged |= recoded;
	}
	if (value.failed)
		return fail_memory(error);
	return result == NEXT_FAILED ? fail_within(error, "%s, line %zu", path, lines.number) : 0;
}
