/* A sweep's report, built from its journal: the summary, and what each device did when. */
#pragma once

#include "sweep/report/tasks.h"
#include "sweep/summary.h"

/* One attempt on one device. Times are from the sweep's start, less the pauses before its resumes. */
struct interval {
	nanos start;
	nanos end;
	uint32_t task;
	uint32_t attempt;
	uint32_t timeline;
	struct status status;
	uint64_t peak; /* or 0 */
};

/* One device, and the intervals during which it ran tasks. */
struct timeline {
	char *id;
	char *name;
	char node[HOST_NAME_MAX + 1]; /* empty unless the sweep ran on several */
	uint64_t key;
	char label[HOST_NAME_MAX + 24];
	nanos busy;
	size_t first; /* the index of its first interval; they are sorted by start */
	size_t count;
};

struct report {
	struct summary summary;
	char *resume_command;
	nanos started_at; /* wall-clock time */
	nanos ended_at;
	struct timeline *timelines;
	size_t timeline_count;
	struct interval *intervals;
	size_t interval_count;
	char **commands; /* by task number; NULL past MOST_COMMANDS_KEPT */
	size_t command_count;
	struct task_rows tasks; /* empty unless they were asked for */
};

#define MOST_COMMANDS_KEPT 100000

int report_load(struct report *report, const char *folder, bool with_rows, struct error *error);
void report_free(struct report *report);

double timeline_busy_percent(const struct report *report, const struct timeline *timeline);
size_t report_label_width(const struct report *report);
const char *report_command(const struct report *report, uint32_t task);

/* What a device did during one of `count` equal parts of the sweep. */
struct sample {
	double busy; /* from 0 to 1 */
	bool failed;
};

void timeline_sample(const struct report *report, const struct timeline *timeline, struct sample *samples,
		     size_t count);

void report_as_text(struct text *out, const struct screen *screen, const struct report *report);
void report_as_json(struct text *out, const struct report *report);
void report_as_svg(struct text *out, const struct report *report);
