/* A sweep's journal, as a resume and a report read it. */
#include <stdio.h>

#include "base/hash.h"
#include "fuzz.h"
#include "sweep/history.h"
#include "sweep/report/results.h"

#define OPEN_CHECK "\t????????\t"
#define LONGEST_TASK_NUMBER 5 /* digits; each number up to the highest costs memory, and so time */

/* No mutation would hit on a line's check, so one that is left open is filled in. */
static void fill_in_checks(char *journal)
{
	for (char *line = journal, *end; (end = strchr(line, '\n')); line = end + 1) {
		char *open = memmem(line, end - line, OPEN_CHECK, strlen(OPEN_CHECK));
		char check[9];

		if (!open || strcspn(line, "\t") > LONGEST_TASK_NUMBER)
			continue;

		const char *command = open + strlen(OPEN_CHECK);

		snprintf(
			check, sizeof check, "%08x",
			(uint32_t)(hash_bytes(hash_bytes(0, line, open + 1 - line), command, end - command) >>
				   32));
		memcpy(open + 1, check, sizeof check - 1);
	}
}

static void resume(void)
{
	SCOPED(history_free) struct history history = { 0 };
	SCOPED_JOURNAL reader = { 0 };
	struct error error;

	if (journal_open(&reader, fuzz_folder(), &error) < 0)
		return;
	REQUIRE(history_catch_up(&history, &reader, &error) == 0 &&
		history_begin_pass(&history, &error) == 0);

	uint32_t first = history_claim(&history, "true", 1);

	REQUIRE(first > 0 && history_claim(&history, "true", 2) != first);
	for (uint32_t task; (task = history_take_unclaimed(&history));)
		REQUIRE(task != first);
}

void fuzz(const char *bytes, size_t size)
{
	SCOPED(report_free) struct report report = { 0 };
	SCOPED_TEXT journal = { 0 };
	SCOPED_TEXT out = { 0 };

	text_append(&journal, bytes, size);
	if (size > 0)
		fill_in_checks(journal.data);
	fuzz_file(JOURNAL_NAME, text_string(&journal), size);
	resume();
	if (report_load(&report, fuzz_folder(), true, &(struct error){ 0 }) < 0)
		return;
	report_as_text(&out, &(struct screen){ .columns = 80 }, &report);
	report_as_json(&out, &report);
	report_as_svg(&out, &report);
	REQUIRE(results_sort(&report, "-time", &(struct error){ 0 }) == 0);
	results_as_text(&out, &(struct screen){ .columns = 80 }, &report);
	results_as_csv(&out, &report);
	REQUIRE(!strchr(text_string(&out), '\033'));
}
