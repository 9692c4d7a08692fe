#include "sweep/input/combinations.h"

#include <stdio.h>

#include "base/escape.h"
#include "sweep/input/validate.h"
#include "sweep/input/values.h"

struct combinations {
	struct source source;
	char **command; /* up to a NULL */
	struct values *lists;
	size_t list_count;
	bool appends_values; /* the command has no place for them */
	size_t total;
	size_t given;
	struct text words;
	struct text line;
};

/* {}, {2}, {#}, and GNU parallel's endings for paths: {.}, {/}, {//} and {/.} */
struct placeholder {
	size_t length; /* 0 if there is none here */
	bool is_number;
	uint64_t list; /* from 1; 0 for all */
	const char *ending;
};

static struct combinations *combinations_of(struct source *source)
{
	return (struct combinations *)source;
}

static struct placeholder read_placeholder(const char *word, const char *at)
{
	static const char *const endings[] = { "}", ".}", "/}", "//}", "/.}" };
	struct placeholder placeholder = { 0 };
	const char *rest = at + 1;

	/* ${1} is a shell's own. */
	if (*at != '{' || (at > word && at[-1] == '$'))
		return placeholder;
	if (after_prefix(rest, "#}"))
		return (struct placeholder){ .length = 3, .is_number = true };
	if (scan_digits(&rest, 10, &placeholder.list) && placeholder.list == 0)
		return placeholder;
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
		if (after_prefix(rest, endings[i])) {
			placeholder.ending = endings[i];
			placeholder.length = rest - at + strlen(endings[i]);
		}
	}
	return placeholder;
}

static void add_value(struct text *out, const struct values *list, const char *ending)
{
	const char *start = list->packed.data + list->at;
	const char *name = basename(start);
	const char *end = name + strlen(name);
	const char *dot = strrchr(name, '.');

	if (equal(ending, "//}")) {
		text_append(out, name > start ? start : ".", MAX(name - start - 1, 1));
		return;
	}
	if (strchr(ending, '/'))
		start = name;
	if (strchr(ending, '.') && dot && dot > name)
		end = dot;
	text_append(out, start, end - start);
}

static void add_word(struct combinations *combinations, const char *word)
{
	struct text *out = &combinations->words;

	for (const char *at = word; *at;) {
		struct placeholder placeholder = read_placeholder(word, at);

		if (placeholder.is_number) {
			text_printf(out, "%zu", combinations->given);
		} else if (placeholder.length == 0 || combinations->list_count == 0) {
			text_add_char(out, *at++);
			continue;
		} else if (placeholder.list > 0) {
			add_value(out, &combinations->lists[placeholder.list - 1], placeholder.ending);
		} else {
			/* As a word of its own, it stands for one argument from each list. */
			for (size_t i = 0; i < combinations->list_count; i++) {
				text_append(out, placeholder.length == strlen(word) ? "" : " ", i > 0);
				add_value(out, &combinations->lists[i], placeholder.ending);
			}
		}
		at += placeholder.length;
	}
	text_add_char(out, '\0');
}

static void advance(struct combinations *combinations)
{
	for (size_t i = combinations->list_count; i-- > 0;) {
		struct values *list = &combinations->lists[i];

		list->at += strlen(list->packed.data + list->at) + 1;
		if (list->at < list->packed.length)
			return;
		list->at = 0;
	}
}

static enum next next(struct source *source, struct task_text *task, struct error *error)
{
	struct combinations *combinations = combinations_of(source);
	struct text *words = &combinations->words;

	if (combinations->given == combinations->total)
		return NEXT_END;
	combinations->given++;
	text_truncate(words, 0);
	text_truncate(&combinations->line, 0);
	for (char **word = combinations->command; *word; word++)
		add_word(combinations, *word);
	if (combinations->appends_values)
		add_word(combinations, "{}");
	advance(combinations);
	for (size_t at = 0; at < words->length; at += strlen(words->data + at) + 1) {
		text_separate(&combinations->line, " ");
		escape_shell(&combinations->line, words->data + at);
	}
	if (words->failed || combinations->line.failed)
		return fail_memory(error);
	if (combinations->line.length > LONGEST_LINE)
		return fail(error, ERROR_INPUT, "pass the name of a file instead",
			    "task %zu is longer than 100 KiB", combinations->given);
	*task = (struct task_text){ .line = combinations->line.data, .words = words, .group = source->group };
	return NEXT_READY;
}

static void rewind_combinations(struct source *source)
{
	struct combinations *combinations = combinations_of(source);

	combinations->given = 0;
	for (size_t i = 0; i < combinations->list_count; i++)
		combinations->lists[i].at = 0;
}

static void close_combinations(struct source *source)
{
	struct combinations *combinations = combinations_of(source);

	for (size_t i = 0; i < combinations->list_count; i++)
		text_free(&combinations->lists[i].packed);
	text_free(&combinations->words);
	text_free(&combinations->line);
	free(combinations->lists);
	free(combinations->command);
	free(combinations);
}

static bool is_separator(const char *word)
{
	return after_prefix(word, ":::") && strspn(word, ":+") == strlen(word);
}

bool has_value_lists(char *const *words)
{
	while (*words && !is_separator(*words))
		words++;
	return *words != NULL;
}

/* As in GNU parallel, each file after "::::" is a list of its own. */
static int read_lists(struct combinations *combinations, char **words, struct error *error)
{
	const char *separator = "";

	for (; *words; words++) {
		bool starts_list =
			is_separator(*words) || (equal(separator, "::::") && !is_separator(words[-1]));

		if (is_separator(*words))
			separator = *words;
		if (!equal(separator, ":::") && !equal(separator, "::::"))
			return fail(error, ERROR_INPUT, "use ::: or ::::, or write the commands as a list",
				    "'%s' is not supported", separator);
		if (starts_list && !APPEND(combinations->lists, combinations->list_count))
			return fail_memory(error);

		struct values *list = &combinations->lists[combinations->list_count - 1];

		if (is_separator(*words))
			continue;
		if (equal(separator, ":::"))
			values_add(list, *words);
		else if (values_read(list, *words, error) < 0)
			return -1;
	}
	return 0;
}

static int check(struct combinations *combinations, struct error *error)
{
	for (size_t i = 0; i < combinations->list_count; i++) {
		if (combinations->lists[i].packed.failed)
			return fail_memory(error);
		if (combinations->lists[i].count == 0)
			return fail(error, ERROR_INPUT, "give at least one", "list %zu of values is empty",
				    i + 1);
		combinations->total *= combinations->lists[i].count;
		if (combinations->total > MAX_TASKS)
			return fail(error, ERROR_INPUT, "split the sweep",
				    "there are more than %d combinations", MAX_TASKS);
	}
	combinations->appends_values = combinations->list_count > 0;
	for (char **word = combinations->command; *word && combinations->list_count > 0; word++) {
		for (const char *at = *word; *at; at++) {
			struct placeholder placeholder = read_placeholder(*word, at);

			if (after_prefix(at, "{%}"))
				return fail(
					error, ERROR_INPUT,
					"leave it out: each task sees only the devices that it has leased",
					"{%%} is GNU parallel's slot number, and allot has none");
			if (placeholder.length > 0 && placeholder.list > combinations->list_count)
				return fail(error, ERROR_INPUT, NULL,
					    "%.*s names a list of values, but there %s only %zu",
					    (int)placeholder.length, at,
					    combinations->list_count == 1 ? "is" : "are",
					    combinations->list_count);
			combinations->appends_values &= placeholder.length == 0 || placeholder.is_number;
		}
	}
	return 0;
}

static int prepare(struct combinations *combinations, char **words, struct error *error)
{
	size_t length = 0;

	while (words[length] && !is_separator(words[length]))
		length++;
	if (length == 0)
		return fail(error, ERROR_INPUT, "as in: allot map -- python train.py --lr {} ::: 0.1 0.01",
			    "the command is missing");
	combinations->command = calloc(length + 1, sizeof *words);
	if (!combinations->command)
		return fail_memory(error);
	memcpy(combinations->command, words, length * sizeof *words);
	escape_command(&combinations->source.identity, combinations->command);
	COPY(combinations->source.title, basename(words[0]));
	if (validate_arguments(combinations->command, error) < 0 ||
	    read_lists(combinations, words + length, error) < 0)
		return -1;
	return check(combinations, error);
}

struct source *copies_open(char **words, size_t copies, struct task_group *group, struct error *error)
{
	struct combinations *combinations = calloc(1, sizeof *combinations);

	if (!combinations) {
		fail_memory(error);
		return NULL;
	}
	combinations->source = (struct source){
		.next = next, .rewind = rewind_combinations, .close = close_combinations, .fd = -1
	};
	combinations->source.group = task_group_share(group);
	combinations->total = copies;

	SCOPED(source_close) struct source *source = &combinations->source;

	return prepare(combinations, words, error) < 0 ? NULL : MOVE(source);
}

struct source *combinations_open(char **words, struct task_group *group, struct error *error)
{
	return copies_open(words, 1, group, error);
}
