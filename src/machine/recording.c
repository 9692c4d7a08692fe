#include "machine/recording.h"

#include <stdio.h>

void recording_add(struct recording *recording, enum fact_kind kind, int error, const char *value,
		   const char *name_format, ...)
{
	SCOPED_TEXT name = { 0 };
	va_list args;

	va_start(args, name_format);
	text_vprintf(&name, name_format, args);
	va_end(args);

	SCOPED_MEMORY char *copy = strdup(value);
	struct fact *fact = copy && !name.failed ? APPEND(recording->facts, recording->count) : NULL;

	if (fact)
		*fact = (struct fact){
			.kind = kind, .error = error, .name = text_take(&name), .value = MOVE(copy)
		};
	else
		recording->failed = true;
}

static int compare_facts(const void *left, const void *right)
{
	const struct fact *a = left;
	const struct fact *b = right;

	return strcmp(a->name, b->name) ?: COMPARE(a->kind, b->kind);
}

static void free_fact(struct fact *fact)
{
	free(fact->name);
	free(fact->value);
}

void recording_seal(struct recording *recording)
{
	struct fact *facts = recording->facts;
	size_t kept = 0;

	SORT(facts, recording->count, compare_facts);
	for (size_t i = 0; i < recording->count; i++) {
		if (kept > 0 && compare_facts(&facts[kept - 1], &facts[i]) == 0) {
			/* A node that a driver made during the recording was first found missing. */
			if (facts[i].kind == FACT_NODE && facts[kept - 1].error == ENOENT)
				facts[kept - 1].error = facts[i].error;
			free_fact(&facts[i]);
		} else {
			facts[kept++] = facts[i];
		}
	}
	recording->count = kept;
}

void recording_free(struct recording *recording)
{
	for (size_t i = 0; i < recording->count; i++)
		free_fact(&recording->facts[i]);
	free(recording->facts);
	*recording = (struct recording){ 0 };
}

/* The position of the first fact that does not sort before this one. */
static size_t position_of(const struct recording *recording, const struct fact *key)
{
	size_t low = 0;

	for (size_t high = recording->count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (compare_facts(&recording->facts[middle], key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct fact *recording_fact(const struct recording *recording, enum fact_kind kind, const char *name)
{
	const struct fact key = { .kind = kind, .name = (char *)name };
	size_t at = position_of(recording, &key);

	return at < recording->count && compare_facts(&recording->facts[at], &key) == 0
		       ? &recording->facts[at]
		       : NULL;
}

const char *recording_find(const struct recording *recording, enum fact_kind kind, const char *name)
{
	const struct fact *fact = recording_fact(recording, kind, name);

	errno = fact ? fact->error : ENOENT;
	return fact && !fact->error ? fact->value : NULL;
}

int recording_list(const struct recording *recording, struct names *names, const char *folder)
{
	char prefix[PATH_MAX];

	snprintf(prefix, sizeof prefix, "%s/", folder);
	for (size_t i = position_of(recording, &(struct fact){ .name = prefix }); i < recording->count; i++) {
		const char *below = after_prefix(recording->facts[i].name, prefix);

		if (!below)
			break;
		if (names_add(names, below, strcspn(below, "/")) < 0)
			return -1;
	}
	errno = ENOENT;
	return names->count > 0 ? 0 : -1;
}
