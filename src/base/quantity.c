#include "base/quantity.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "base/scan.h"

#define LONGEST_DURATION (36500 * DAY)
#define LARGEST_SIZE (UINT64_C(1) << 60)

bool scan_millionths(const char **cursor, uint64_t *millionths)
{
	const char *at = *cursor;
	uint64_t whole = 0;
	uint64_t fraction = 0;

	if (!scan_digits(&at, 10, &whole) && !(at[0] == '.' && isdigit((unsigned char)at[1])))
		return false;
	if (*at == '.') {
		at++;
		for (uint64_t worth = MILLION / 10; isdigit((unsigned char)*at); at++, worth /= 10)
			fraction += worth * (*at - '0');
	}
	if (whole >= UINT64_MAX / MILLION)
		return false;
	*millionths = whole * MILLION + fraction;
	*cursor = at;
	return true;
}

static uint64_t size_unit(const char *suffix)
{
	static const char letters[] = "KMGT";
	const char *letter = *suffix ? strchr(letters, toupper((unsigned char)*suffix)) : NULL;
	static const char *const endings[] = { "", "b", "i", "ib" };

	for (size_t i = 0; letter && i < ARRAY_SIZE(endings); i++)
		if (strcasecmp(suffix + 1, endings[i]) == 0)
			return KIB << (10 * (letter - letters));
	return 0;
}

int parse_size(const char *word, uint64_t *bytes, struct error *error)
{
	const char *suffix = word;
	uint64_t millionths = 0;
	bool is_number = scan_millionths(&suffix, &millionths);
	uint64_t unit = size_unit(suffix + strspn(suffix, " "));

	if (is_number && !*suffix)
		return fail(error, ERROR_INPUT, NULL, "'%s' has no unit: write %sG or %sM", word, word, word);
	if (!is_number || !unit)
		return fail(error, ERROR_INPUT, "write one like 20G, 1.5GiB or 512M", "'%s' is not a size",
			    word);
	if (millionths / MILLION >= LARGEST_SIZE / unit)
		return fail(error, ERROR_INPUT, "write one like 20G", "'%s' is too large a size", word);
	*bytes = millionths / MILLION * unit + millionths % MILLION * unit / MILLION;
	return 0;
}

static bool add_time(nanos *sum, uint64_t millionths, nanos unit)
{
	nanos part;

	if (__builtin_mul_overflow(millionths, unit / MILLION, &part) || part > LONGEST_DURATION - *sum)
		return false;
	*sum += part;
	return true;
}

/*
 * Slurm's [DAYS-]HOURS:MINUTES:SECONDS. Two fields alone are refused, since they could mean either
 * HOURS:MINUTES or MINUTES:SECONDS.
 */
static bool scan_clock_time(const char *at, nanos *sum)
{
	static const struct {
		nanos unit;
		char end;
	} fields[] = { { DAY, '-' }, { HOUR, ':' }, { MINUTE, ':' }, { SECOND, '\0' } };

	for (size_t i = strchr(at, '-') ? 0 : 1; i < ARRAY_SIZE(fields); i++) {
		uint64_t millionths;

		if (!scan_millionths(&at, &millionths) || *at++ != fields[i].end ||
		    !add_time(sum, millionths, fields[i].unit))
			return false;
	}
	return true;
}

static nanos scan_time_unit(const char **cursor)
{
	static const struct {
		const char *name;
		nanos length;
	} units[] = {
		{ "ms", MILLISECOND }, { "min", MINUTE }, { "s", SECOND },
		{ "m", MINUTE },       { "h", HOUR },     { "d", DAY },
	};

	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		const char *rest = after_prefix(*cursor, units[i].name);

		if (rest) {
			*cursor = rest;
			return units[i].length;
		}
	}
	return 0;
}

static bool scan_unit_time(const char *at, nanos *sum)
{
	do {
		uint64_t millionths;

		if (!scan_millionths(&at, &millionths))
			return false;

		nanos unit = scan_time_unit(&at);

		if (!unit || !add_time(sum, millionths, unit))
			return false;
	} while (*at);
	return true;
}

int parse_duration(const char *word, nanos *duration, struct error *error)
{
	const char *rest = word;
	uint64_t bare;
	nanos sum = 0;

	if (scan_millionths(&rest, &bare) && !*rest) {
		if (bare != 0)
			return fail(error, ERROR_INPUT, NULL,
				    "'%s' has no unit, and is minutes to Slurm but seconds elsewhere: "
				    "write %ss or %sm",
				    word, word, word);
	} else if (!(strchr(word, ':') ? scan_clock_time(word, &sum) : scan_unit_time(word, &sum))) {
		return fail(error, ERROR_INPUT, "write one like 90s, 5m, 1h30m or 01:30:00",
			    "'%s' is not a time", word);
	}
	*duration = sum;
	return 0;
}

struct label format_size(uint64_t bytes)
{
	struct label label = { "unknown" };

	if (bytes == UNKNOWN)
		return label;
	if (bytes >= GIB)
		snprintf(label.text, sizeof label.text, "%.1f GiB", (double)bytes / GIB);
	else
		snprintf(label.text, sizeof label.text, "%.0f MiB", (double)bytes / MIB);
	return label;
}

struct label format_duration(nanos duration)
{
	struct label label;
	unsigned seconds = (unsigned)(MAX(duration, 0) / SECOND);

	if (duration < 10 * SECOND)
		snprintf(label.text, sizeof label.text, "%.1fs", (double)MAX(duration, 0) / SECOND);
	else if (duration < MINUTE)
		snprintf(label.text, sizeof label.text, "%us", seconds);
	else if (duration < HOUR)
		snprintf(label.text, sizeof label.text, "%um%02us", seconds / 60, seconds % 60);
	else if (duration < DAY)
		snprintf(label.text, sizeof label.text, "%uh%02um", seconds / 3600, seconds / 60 % 60);
	else
		snprintf(label.text, sizeof label.text, "%ud%02uh", seconds / 86400, seconds / 3600 % 24);
	return label;
}
