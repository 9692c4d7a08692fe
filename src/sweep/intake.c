/* From a source to tasks: numbering them, and leaving out what an earlier sweep has done. */
#include <poll.h>

#include "base/escape.h"
#include "base/log.h"
#include "job/escapes.h"
#include "sweep/sweep.h"

static int begin_pass(struct sweep *sweep, struct error *error)
{
	if (sweep->position > 0)
		sweep->source->rewind(sweep->source);
	sweep->position = 0;
	return history_begin_pass(&sweep->history, error);
}

static enum next next_numbered(struct sweep *sweep, struct task_text *text, uint32_t *number,
			       struct error *error)
{
	enum next result = sweep->source->next(sweep->source, text, error);

	if (result != NEXT_READY)
		return result;
	*number = history_claim(&sweep->history, text->line, ++sweep->position);
	if (sweep->position > MAX_TASKS || *number > HIGHEST_TASK_NUMBER)
		return fail(error, ERROR_INPUT, "split the sweep", "there are more than %d tasks", MAX_TASKS);
	return NEXT_READY;
}

int sweep_check(struct sweep *sweep, uint64_t *unstarted, struct error *error)
{
	struct task_text text;
	enum next result;
	uint32_t number;

	sweep->total = *unstarted = UNKNOWN;
	if (begin_pass(sweep, error) < 0)
		return -1;
	if (!sweep->source->rewind)
		return 0;
	*unstarted = 0;
	while ((result = next_numbered(sweep, &text, &number, error)) == NEXT_READY) {
		struct status past = history_of(&sweep->history, number).status;

		*unstarted += past.kind == STATUS_NONE || past.kind == STATUS_DROPPED;
		sweep->summary.earlier += status_succeeded(past);
	}
	sweep->total = sweep->position;
	sweep->summary.succeeded = sweep->summary.earlier;
	return result == NEXT_FAILED ? -1 : begin_pass(sweep, error);
}

static void wait_for_input(const struct sweep *sweep)
{
	poll(&(struct pollfd){ .fd = sweep->source->fd, .events = POLLIN }, 1, -1);
}

/* What it prints is itself a list, unless that would send control characters to a terminal. */
static void add_list_line(struct text *out, const char *line, bool to_terminal)
{
	if (to_terminal)
		escape_terminal(out, line);
	else
		text_add(out, line);
	text_add_char(out, '\n');
}

int sweep_dry_run(struct sweep *sweep, struct error *error)
{
	bool to_terminal = isatty(STDOUT_FILENO);
	SCOPED_TEXT out = { 0 };
	struct task_text text;
	enum next result;
	uint32_t number;

	do {
		result = next_numbered(sweep, &text, &number, error);
		if (result == NEXT_READY && text.directive)
			add_list_line(&out, text.directive, to_terminal);
		if (result == NEXT_READY && !status_succeeded(history_of(&sweep->history, number).status))
			add_list_line(&out, text.line, to_terminal);
		if (result == NEXT_READY && out.length < 64 * KIB)
			continue;
		if (text_write(&out, STDOUT_FILENO) < 0)
			return fail_errno(error, NULL, "cannot write the output");
		text_truncate(&out, 0);
		if (result == NEXT_NOT_YET)
			wait_for_input(sweep);
	} while (result > NEXT_END);
	return result;
}

static struct task *new_task(const struct task_text *text, uint32_t number, struct past past)
{
	size_t line_size = strlen(text->line) + 1;
	size_t words_size = text->words ? text->words->length : 0;
	struct task *task = malloc(sizeof *task + line_size + words_size);

	if (!task)
		return NULL;
	*task = (struct task){ .number = number,
			       .attempts = past.attempts,
			       .inherited = past.status.kind == STATUS_RUNNING,
			       .terms = *text->terms,
			       .payload_size = line_size + words_size };
	memcpy(task->payload, text->line, line_size);
	if (text->words)
		memcpy(task->payload + line_size, text->words->data, words_size);
	return task;
}

/* So that a report does not hold against the sweep a line that has since been mended. */
static void record_dropped(struct sweep *sweep)
{
	SCOPED_TEXT lines = { 0 };

	for (uint32_t task; (task = history_take_unclaimed(&sweep->history));) {
		struct past past = history_of(&sweep->history, task);
		struct attempt dropped = { task, past.attempts, "-", "", 0, 0, { STATUS_DROPPED, 0 }, "" };

		if (status_succeeded(past.status) || past.status.kind == STATUS_DROPPED)
			continue;
		/* One that runs on stays on record as running, or it could be started twice. */
		if (past.status.kind != STATUS_RUNNING ||
		    !logs_attempt_is_alive(sweep->workshop.logs->path.data, task))
			journal_add_attempt(&lines, &dropped);
	}
	if (lines.length > 0)
		logs_append(sweep->workshop.logs, &lines, false, &(struct error){ 0 });
}

static enum next read_one(struct sweep *sweep, struct error *error)
{
	struct task_text text;
	uint32_t number;
	enum next result = next_numbered(sweep, &text, &number, error);

	if (result != NEXT_READY)
		return result;

	struct past past = history_of(&sweep->history, number);

	/* A file's were counted when it was checked. */
	if (status_succeeded(past.status)) {
		sweep->summary.earlier += !sweep->source->rewind;
		sweep->summary.succeeded += !sweep->source->rewind;
		return NEXT_READY;
	}

	struct task *task = new_task(&text, number, past);
	const char *escape = escape_warning(text.line);

	if (!task)
		return fail_memory(error);
	if (escape)
		sweep_remark_once(sweep, escape);
	tasks_append(task->inherited ? &sweep->adopted : &sweep->fresh, task);
	return NEXT_READY;
}

int sweep_await_first_task(struct sweep *sweep, struct error *error)
{
	enum next result;

	while ((result = read_one(sweep, error)) == NEXT_NOT_YET)
		wait_for_input(sweep);
	if (result == NEXT_END)
		sweep->total = 0;
	return result == NEXT_FAILED ? -1 : 0;
}

void sweep_read_ahead(struct sweep *sweep)
{
	enum next result = NEXT_READY;
	struct error error;

	while (!sweep->fresh && !sweep->source_ended && result == NEXT_READY)
		result = read_one(sweep, &error);
	sweep->source_is_dry = result == NEXT_NOT_YET;
	if (result == NEXT_END) {
		sweep->source_ended = true;
		sweep->total = sweep->position;
		record_dropped(sweep);
	} else if (result == NEXT_FAILED) {
		/* What came before a pipe's bad line runs to its end, so that timing does not decide. */
		log_error(&error);
		sweep->source_ended = true;
		sweep->failure = sweep->failure ?: error.code;
	}
}
