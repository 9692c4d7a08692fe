/* A list of tasks, with its encodings, quoting and #allot lines. Nothing is run. */
#include "cli/terms.h"
#include "fuzz.h"
#include "sweep/input/list.h"
#include "sweep/input/tokens.h"

void fuzz(const char *bytes, size_t size)
{
	static struct context context;
	struct settings settings = settings_default();
	struct terms_context origin = { .context = &context, .settings = &settings };
	struct task_text task;
	struct error error;

	if (!context.inventory.devices)
		REQUIRE(context_open(&context, "a100x4", &error) == 0 &&
			context_discover(&context, 0, &error) == 0);

	SCOPED(source_close)
	struct source *list = list_open(fuzz_file("list", bytes, size),
					(struct terms_reader){ terms_read, &origin }, &error);

	while (list && list->next(list, &task, &error) == NEXT_READY) {
		SCOPED_TEXT words = { 0 };

		REQUIRE(task.line[0] && !strchr(task.line, '\n'));
		REQUIRE(task.terms->count <= context.inventory.usable);
		REQUIRE(split_words(&words, task.line) || line_needs_shell(task.line));
	}
}
