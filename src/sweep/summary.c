#include "sweep/summary.h"

#include <inttypes.h>

#include "base/escape.h"
#include "job/logs.h"
#include "job/oom.h"

#define WIDEST_LINE 400

void summary_add_failure(struct summary *summary, const struct attempt *attempt)
{
	struct failure *failure = summary->failure_count < MOST_FAILURES_KEPT
					  ? APPEND(summary->failures, summary->failure_count)
					  : NULL;

	summary->failed++;
	if (failure)
		*failure = (struct failure){ attempt->task, attempt->number, attempt->status, attempt->use,
					     strdup(attempt->command) };
}

static void add_line(struct text *out, const char *prefix, const char *line)
{
	SCOPED_TEXT printable = { 0 };

	escape_terminal(&printable, line);
	display_cut(&printable, WIDEST_LINE);
	text_printf(out, "%s%s\n", prefix, text_string(&printable));
}

enum shortage failure_shortage(const struct failure *failure, const char *folder)
{
	SCOPED_TEXT tail = { 0 };

	/* A task that allot ended may only have been through such an error, and recovered. */
	if (folder && failure->use.shortage < SHORTAGE_REPORTED &&
	    (failure->status.kind == STATUS_EXITED || failure->status.kind == STATUS_SIGNALLED))
		logs_add_tail(&tail, folder, failure->task, SIZE_MAX);
	return oom_is_reported_in(text_string(&tail)) ? SHORTAGE_REPORTED : failure->use.shortage;
}

/* Returns whether a larger booking could have saved the task. */
static bool write_failure(struct text *out, const struct screen *screen, const char *folder,
			  const struct failure *failure)
{
	enum shortage shortage = failure_shortage(failure, folder);
	SCOPED_TEXT heading = { 0 };
	SCOPED_TEXT tail = { 0 };

	text_printf(&heading, "task %u failed (", failure->task);
	status_describe(&heading, failure->status);
	use_describe_shortage(&heading, shortage, &failure->use);
	if (failure->attempts > 1)
		text_printf(&heading, ", attempt %u", failure->attempts);
	text_add_char(&heading, ')');
	screen_add_styled(screen, out, STYLE_BAD, text_string(&heading));
	add_line(out, ": ", failure->command ?: "");
	if (folder)
		logs_add_tail(&tail, folder, failure->task, TAIL_LINES);
	for (char *rest = tail.length ? tail.data : NULL; rest;)
		add_line(out, "  | ", strsep(&rest, "\n"));
	return shortage && failure->use.booking_kind == BOOKING_SHARE;
}

static void write_count(struct text *out, const struct screen *screen, enum style style, uint64_t count,
			const char *what)
{
	char phrase[64];

	if (count == 0)
		return;
	snprintf(phrase, sizeof phrase, "%" PRIu64 " %s", count, what);
	text_add(out, ", ");
	screen_add_styled(screen, out, style, phrase);
}

void summary_write_counts(struct text *out, const struct screen *screen, const struct summary *summary)
{
	uint64_t total = summary_total(summary);

	text_printf(out, "%" PRIu64 " task%s in %s: %" PRIu64 " succeeded", total, plural(total),
		    format_duration(summary->elapsed).text, summary->succeeded);
	if (summary->earlier > 0)
		text_printf(out, " (%" PRIu64 " of them earlier)", summary->earlier);
	write_count(out, screen, STYLE_BAD, summary->failed, "failed");
	write_count(out, screen, STYLE_PLAIN, summary->running, "still running");
	write_count(out, screen, STYLE_WARNING, summary->unfinished, "unfinished");
	text_add(out, summary->simulated ? " (simulated machine)" : "");
}

static int by_task(const void *a, const void *b)
{
	return COMPARE(((const struct failure *)a)->task, ((const struct failure *)b)->task);
}

void summary_sort(struct summary *summary)
{
	SORT(summary->failures, summary->failure_count, by_task);
}

void summary_write(struct text *out, const struct screen *screen, const struct summary *summary)
{
	bool any_oom = false;

	for (size_t i = 0; i < summary->failure_count; i++)
		any_oom |= write_failure(out, screen, summary->folder, &summary->failures[i]);
	if (summary->failed > summary->failure_count)
		text_printf(out, "and %" PRIu64 " more failures\n", summary->failed - summary->failure_count);
	if (any_oom)
		text_add(out, "for the tasks that lacked GPU memory, book more with -m, or try -m auto\n");
	if (summary->stop_reason[0] && !summary_is_complete(summary))
		add_line(out, "the sweep was stopped ", summary->stop_reason);
	summary_write_counts(out, screen, summary);
	text_add_char(out, '\n');
	if (!summary->folder)
		return;
	add_line(out, "logs: ", summary->folder);
	if (summary->resume_command && (summary->succeeded < summary_total(summary) || summary->cut_short)) {
		text_add(out, "to resume: ");
		escape_terminal(out, summary->resume_command);
		text_add_char(out, '\n');
	}
}

void summary_write_advice(struct text *out, const struct summary *summary)
{
	size_t length = out->length;

	advice_write(out, &summary->peaks);
	if (out->length > length)
		text_add_char(out, '\n');
}

void summary_free(struct summary *summary)
{
	for (size_t i = 0; i < summary->failure_count; i++)
		free(summary->failures[i].command);
	free(MOVE(summary->failures));
}
