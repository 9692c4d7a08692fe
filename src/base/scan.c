#include "base/scan.h"

#include <ctype.h>
#include <math.h>

static unsigned digit_value(char c)
{
	/* A table, because branches are badly predicted on the random digits of a million checksums. */
	static const uint8_t one_above[UINT8_MAX + 1] = {
		['0'] = 1,  2,  3,  4,  5,  6,  7, 8, 9, 10, /* to '9' */
		['A'] = 11, 12, 13, 14, 15, 16,              /* to 'F' */
		['a'] = 11, 12, 13, 14, 15, 16,              /* to 'f' */
	};

	return one_above[(unsigned char)c] - 1U;
}

bool scan_digits(const char **cursor, unsigned base, uint64_t *value)
{
	const char *at = *cursor;
	uint64_t sum = 0;

	if (!at)
		return false;
	for (unsigned digit; (digit = digit_value(*at)) < base; at++)
		if (__builtin_mul_overflow(sum, base, &sum) || __builtin_add_overflow(sum, digit, &sum))
			return false;
	if (at == *cursor)
		return false;
	*cursor = at;
	*value = sum;
	return true;
}

static uint64_t scan_word(const char **cursor, unsigned base)
{
	uint64_t value;

	if (!scan_digits(cursor, base, &value) || (**cursor && !isspace((unsigned char)**cursor)))
		return UNKNOWN;
	return value;
}

uint64_t scan_next(const char **cursor)
{
	if (*cursor)
		*cursor += strspn(*cursor, " \t");
	return scan_word(cursor, 10);
}

uint64_t scan_decimal(const char *value)
{
	return scan_next(&value);
}

uint64_t scan_hex(const char *value)
{
	if (value && after_prefix(value, "0x"))
		value += 2;
	return scan_word(&value, 16);
}

bool scan_whole(const char *string, uint64_t *value)
{
	return scan_digits(&string, 10, value) && *string == '\0';
}

const char *scan_field(const char *lines, const char *key)
{
	for (const char *line = lines; line; line = scan_next_line(line)) {
		const char *rest = after_prefix(line, key);
		size_t gap = rest ? strspn(rest, " \t:=") : 0;

		if (gap > 0)
			return rest + gap;
	}
	return NULL;
}

const char *scan_next_line(const char *position)
{
	const char *end = position ? strchr(position, '\n') : NULL;

	return end && end[1] ? end + 1 : NULL;
}

void scan_copy_line(char *to, size_t size, const char *value)
{
	size_t length = value ? strcspn(value, "\n") : 0;

	while (length > 0 && isspace((unsigned char)value[length - 1]))
		length--;
	if (length > 0)
		copy_string(to, MIN(size, length + 1), value);
}

const char *scan_next_item(const char *item)
{
	const char *comma = strchr(item, ',');

	return comma ? comma + 1 : NULL;
}

void scan_copy_item(char *to, size_t size, const char *item)
{
	item += strspn(item, " ");
	copy_string(to, MIN(size, strcspn(item, ",") + 1), item);
}

char *scan_paragraph(char **cursor)
{
	char *start = *cursor;

	if (!start || !*start)
		return NULL;

	char *gap = strstr(start, "\n\n");

	if (gap)
		gap[1] = '\0';
	*cursor = gap ? gap + 2 : NULL;
	return start;
}

bool scan_real(const char *string, double *value)
{
	char *end;

	if (!string || !*string || string[strspn(string, "0123456789+-.eE")])
		return false;
	*value = strtod(string, &end);
	return !*end && isfinite(*value);
}
