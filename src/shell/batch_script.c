#include "shell/batch_script.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/lines.h"
#include "base/scan.h"
#include "shell/programs.h"
#include "shell/words.h"

#define LONGEST_HEADER (64 * KIB)

struct header {
	struct batch_script script;
	uint64_t gpus_per_task;
	uint64_t tasks;
};

/* The value in "--name=V", "--name V", "-lV" or "-l V"; or NULL if the word is another option. */
static const char *value_of(char *const *word, const char *name, const char *letter)
{
	const char *rest = after_prefix(*word, name);

	if (rest && *rest)
		return after_prefix(rest, "=");
	rest = rest ?: letter ? after_prefix(*word, letter) : NULL;
	return rest && !*rest ? word[1] : rest;
}

/* A list like "2", "a100:2" or "tmp:10G,gpu:a100:2". Items that lack the prefix are other resources. */
static uint64_t count_gpus(const char *list, const char *prefix)
{
	uint64_t total = 0;

	for (; list; list = scan_next_item(list)) {
		uint64_t count;
		char item[80];

		COPY_ITEM(item, after_prefix(list, "gres/") ?: list);

		const char *colon = strrchr(item, ':');

		if (after_prefix(item, prefix))
			total += scan_whole(colon ? colon + 1 : item, &count) ? count : 1;
	}
	return total;
}

/* "M", "M:S", "H:M:S", "D-H", "D-H:M" or "D-H:M:S". Seconds are rounded up, as Slurm does. */
static uint64_t count_minutes(const char *time)
{
	uint64_t parts[4] = { 0 }; /* days, hours, minutes and seconds */
	size_t next = strchr(time, '-') ? 0 : strchr(time, ':') != strrchr(time, ':') ? 1 : 2;

	while (next < ARRAY_SIZE(parts) && scan_digits(&time, 10, &parts[next++]) && *time)
		time++;
	return (parts[0] * 24 + parts[1]) * 60 + parts[2] + (parts[3] + 59) / 60;
}

/* A list like "1,3,10-20:2%4". */
static void read_array(struct batch_script *script, const char *list)
{
	uint64_t first;

	text_truncate(&script->array, 0);
	for (; scan_digits(&list, 10, &first); list += *list == ',') {
		uint64_t last = first;
		uint64_t step = 1;

		if (*list == '-' && (list++, scan_digits(&list, 10, &last)) && *list == ':')
			list++, scan_digits(&list, 10, &step);
		text_separate(&script->array, " ");
		if (last == first)
			text_printf(&script->array, "%" PRIu64, first);
		else if (step == 1)
			text_printf(&script->array, "$(seq %" PRIu64 " %" PRIu64 ")", first, last);
		else
			text_printf(&script->array, "$(seq %" PRIu64 " %" PRIu64 " %" PRIu64 ")", first, step,
				    last);
	}
	if (script->array.length == 0)
		text_add(&script->array, "INDEX...");
	if (*list++ == '%')
		scan_digits(&list, 10, &script->at_once);
}

static void read_directive(struct header *header, const char *options)
{
	SCOPED_TEXT words = { 0 };

	split_words(&words, options);

	SCOPED_MEMORY char **arguments = words_as_arguments(&words);
	const char *value;

	for (char *const *word = arguments; word && *word; word++) {
		if ((value = value_of(word, "--array", "-a")))
			read_array(&header->script, value);
		else if ((value = value_of(word, "--gres", NULL)))
			header->script.gpus = count_gpus(value, "gpu") ?: header->script.gpus;
		else if ((value = value_of(word, "--gpus", "-G") ?: value_of(word, "--gpus-per-node", NULL)))
			header->script.gpus = count_gpus(value, "");
		else if ((value = value_of(word, "--gpus-per-task", NULL)))
			header->gpus_per_task = count_gpus(value, "");
		else if ((value = value_of(word, "--ntasks", "-n")
					  ?: value_of(word, "--ntasks-per-node", NULL)))
			scan_whole(value, &header->tasks);
		else if ((value = value_of(word, "--time", "-t")))
			header->script.minutes = count_minutes(value);
	}
}

const char *batch_script_path(char *const *words)
{
	if (program_is(*words, " sh bash zsh ") && !script_of(words))
		return *skip_options(words + 1, " -e -l -u -x ");
	return strchr(*words, '/') ? *words : NULL;
}

struct batch_script batch_script_read(const char *path)
{
	/* With these variables, Slurm or the user's own loop has seen to the script's lines. */
	if (!path || getenv("SLURM_JOB_ID") || getenv("SLURM_ARRAY_TASK_ID"))
		return (struct batch_script){ 0 };

	struct header header = { .tasks = 1 };
	struct stat status;
	/* Reading a pipe would take the script away from its shell. */
	SCOPED_FD fd =
		stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	SCOPED_LINES lines = { fd, path, LONGEST_HEADER, .has_warned = true };
	char *line;

	/* Like sbatch, it stops at the first command. */
	while (fd >= 0 && lines_next(&lines, &line, &(struct error){ 0 }) == NEXT_READY &&
	       strchr("#", *(line += strspn(line, " \t"))))
		if (after_prefix(line, "#SBATCH"))
			read_directive(&header, line + strlen("#SBATCH"));
	header.script.gpus = header.script.gpus ?: header.gpus_per_task * header.tasks;
	return header.script;
}

bool batch_script_lacks_gpus(const struct batch_script *script, const struct request *request)
{
	/* -g 0 keeps a script off the GPUs on purpose. */
	return !request->all && request->count > 0 && script->gpus > request->count;
}
