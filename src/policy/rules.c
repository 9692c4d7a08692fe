#include "policy/rules.h"

#include <ctype.h>
#include <stdio.h>

#include "base/ini.h"
#include "base/options.h"
#include "base/quantity.h"
#include "base/spelling.h"
#include "policy/request.h"
#include "vendor/declared/declared.h"

#define MOST_WARNINGS 10

static int read_drain(void *field, const char *value, struct error *error)
{
	int choice = read_choice(value, "value", (const char *[]){ "anyone", "root", NULL }, error);

	*(bool *)field = choice == 1;
	return MIN(choice, 0);
}

static const struct key {
	const char *name;
	int (*parse)(void *field, const char *value, struct error *error);
	size_t field;
} keys[] = {
	{ "max-gpus-per-user", read_count, offsetof(struct rules, max_gpus_per_user) },
	{ "max-time", read_time, offsetof(struct rules, max_time) },
	{ "idle-timeout", read_time, offsetof(struct rules, idle_timeout) },
	{ "drain", read_drain, offsetof(struct rules, only_root_drains) },
};

static void warn(struct rules *rules, size_t line, const char *what)
{
	char warning[sizeof(struct error){ 0 }.cause + PATH_MAX];

	snprintf(warning, sizeof warning, "%s, line %zu is ignored: %s", rules->path, line, what);
	if (rules->warnings.count < MOST_WARNINGS)
		names_add(&rules->warnings, warning, SIZE_MAX);
}

static int take_setting(struct rules *rules, char *line, size_t number, struct error *error)
{
	char *name;
	char *value;

	if (ini_split(line, &name, &value, error) < 0)
		return -1;

	struct spelling spelling = { .word = name };

	for (char *letter = value; *letter; letter++)
		*letter = (char)tolower((unsigned char)*letter);
	for (const struct key *key = keys; key < keys + ARRAY_SIZE(keys); key++)
		if (spelling_offer(&spelling, key->name))
			return key->parse((char *)rules + key->field, value, error) < 0
				       ? fail_within(error, "%s", key->name)
				       : 0;
	/* A later allot may know it. */
	spelling_fail(&spelling, "key", error);
	warn(rules, number, error->cause);
	return 0;
}

/* Those that declare devices have a reader of their own. A later allot may know other sections. */
static int take_header(struct rules *rules, char *line, size_t number, struct error *error)
{
	char *type;

	if (ini_split_header(line, &type, &(char *){ NULL }, error) < 0)
		return -1;
	if (!equal(type, DEVICES_SECTION))
		warn(rules, number,
		     "this allot knows only [" DEVICES_SECTION
		     " NAME] sections, and rules must come before the first section");
	return 0;
}

int rules_parse(struct rules *rules, char *text, size_t length, struct error *error)
{
	bool is_in_section = false;
	struct ini ini;

	if (ini_open(&ini, text, length, rules->path, error) < 0)
		return -1;
	for (char *line; (line = ini_next(&ini));) {
		bool is_header = *line == '[';

		is_in_section |= is_header;
		if ((is_header || !is_in_section) &&
		    (is_header ? take_header : take_setting)(rules, line, ini.line, error) < 0)
			return fail_within(error, "%s, line %zu", rules->path, ini.line);
	}
	return 0;
}

void rules_free(struct rules *rules)
{
	free(rules->path);
	names_free(&rules->warnings);
	*rules = (struct rules){ 0 };
}

static const char AMOUNT_REMEDY[] = "ask for fewer, or add --preemptible";

int rules_check_amount(const struct rules *rules, uint64_t amount, struct error *error)
{
	if (rules->max_gpus_per_user == 0 || amount <= rules->max_gpus_per_user * WHOLE)
		return 0;
	return fail(error, ERROR_IMPOSSIBLE, AMOUNT_REMEDY,
		    "asked for %.3g GPUs, but %s has max-gpus-per-user = %u", (double)amount / WHOLE,
		    rules->path, rules->max_gpus_per_user);
}

bool rules_refused_amount(const struct error *error)
{
	return error->remedy == AMOUNT_REMEDY;
}

int rules_apply_limit(const struct rules *rules, nanos *limit, nanos most, const char *option,
		      const char *rule, struct error *error)
{
	if (most == 0 || *limit <= most)
		return 0;
	if (*limit != FOREVER)
		return fail(error, ERROR_INPUT, "ask for no more than that", "%s is %s, but %s has %s = %s",
			    option, format_duration(*limit).text, rules->path, rule,
			    format_duration(most).text);
	*limit = most;
	return 0;
}
