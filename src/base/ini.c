#include "base/ini.h"

#include <ctype.h>

#include "base/lines.h"

#define NO_BREAK_SPACE "\xc2\xa0"

/* Takes off blanks, and quotes that enclose the rest. */
static char *trim(char *text)
{
	char *end = text + strlen(text);

	while (isspace((unsigned char)*text))
		text++;
	while (end > text && isspace((unsigned char)end[-1]))
		end--;
	if (end - text >= 2 && strchr("\"'", *text) && strchr(text + 1, *text) == end - 1)
		text++, end--;
	*end = '\0';
	return text;
}

static void lower(char *text)
{
	for (; *text; text++)
		*text = (char)tolower((unsigned char)*text);
}

/* Text that is copied from a web page has no-break spaces. */
static void copy_with_plain_spaces(char *to, const char *from)
{
	while (*from) {
		const char *rest = after_prefix(from, NO_BREAK_SPACE);

		*to++ = (char)(rest ? ' ' : *from);
		from = rest ?: from + 1;
	}
	*to = '\0';
}

int ini_open(struct ini *ini, char *text, size_t length, const char *path, struct error *error)
{
	SCOPED_TEXT decoded = { 0 };

	*ini = (struct ini){ .rest = text };
	if (lines_decode(&decoded, text, length, error) < 0)
		return fail_within(error, "%s", path);
	/* Only UTF-16 that is mostly not ASCII grows. */
	if (decoded.length > length)
		return fail(error, ERROR_INPUT, "save it as UTF-8", "%s is UTF-16", path);
	copy_with_plain_spaces(text, text_string(&decoded));
	return 0;
}

char *ini_next(struct ini *ini)
{
	for (char *line; (line = strsep(&ini->rest, "\n"));) {
		ini->line++;
		if (!ini->has_commands)
			*strchrnul(line, '#') = '\0';
		line = trim(line);
		if (*line && *line != ';' && *line != '#')
			return line;
	}
	return NULL;
}

int ini_split(char *line, char **key, char **value, struct error *error)
{
	char *sign = strchr(line, '=');

	if (!sign)
		return fail(error, ERROR_INPUT, "write it as KEY = VALUE", "'%.80s' is not a setting", line);
	*sign = '\0';
	*key = trim(line);
	*value = trim(sign + 1);
	lower(*key);
	for (char *gap = *key; (gap = strpbrk(gap, "_ "));)
		*gap = '-';
	return 0;
}

int ini_split_header(char *line, char **type, char **name, struct error *error)
{
	char *last = line + strlen(line) - 1;

	if (*last != ']')
		return fail(error, ERROR_INPUT, "write it as [TYPE NAME], on a line of its own",
			    "'%.80s' does not end with ']'", line);
	*last = '\0';
	lower(line);
	*type = trim(line + 1);

	char *gap = *type + strcspn(*type, " \t.:");

	*name = *gap ? trim(gap + 1) : gap;
	*gap = '\0';
	return 0;
}

/* A value with both kinds of quotes was not read from within either, and so has no outer blanks to keep. */
void ini_add_setting(struct text *out, const char *key, const char *value)
{
	const char *quote = !strchr(value, '"') ? "\"" : !strchr(value, '\'') ? "'" : "";

	text_printf(out, "%s = %s%s%s\n", key, quote, value, quote);
}
