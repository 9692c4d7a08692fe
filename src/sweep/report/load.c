#include "base/hash.h"
#include "job/logs.h"
#include "sweep/history.h"
#include "sweep/report/report.h"
#include "sweep/task.h"

/* For a task with no device, whose time is still the sweep's. */
#define NO_LANE UINT32_MAX

/* What it takes to read a journal, beyond the report itself. */
struct loading {
	struct report *report;
	struct history history;
	nanos *sweep_starts;
	size_t sweep_count;
	uint64_t unstarted;
	char node[HOST_NAME_MAX + 1]; /* the latest named since the sweep's latest start */
	bool out_of_memory;
};

static void loading_free(struct loading *loading)
{
	history_free(&loading->history);
	free(loading->sweep_starts);
}

/* An id that is made from a PCI address is the same on every node. */
static struct lane *find_lane(struct loading *loading, const char *node, const char *id, size_t length)
{
	struct report *report = loading->report;
	uint64_t key = hash_bytes(hash_string(0, node), id, length);

	for (size_t i = 0; i < report->lane_count; i++)
		if (report->lanes[i].key == key)
			return &report->lanes[i];

	SCOPED_MEMORY char *copy = strndup(id, length);
	struct lane *lane =
		copy && report->lane_count < MAX_DEVICES ? APPEND(report->lanes, report->lane_count) : NULL;

	if (lane) {
		lane->key = key;
		COPY(lane->node, node);
		COPY(lane->label, copy);
		lane->id = MOVE(copy);
	}
	return lane;
}

static void add_stretch(struct loading *loading, const struct attempt *attempt, nanos end, uint32_t lane)
{
	struct stretch *stretch = APPEND(loading->report->stretches, loading->report->stretch_count);

	loading->out_of_memory |= !stretch;
	if (stretch)
		*stretch = (struct stretch){ attempt->start, MAX(end, attempt->start),
					     attempt->task,  attempt->number,
					     lane,           attempt->status };
}

static void add_stretches(struct loading *loading, const struct attempt *attempt, nanos end)
{
	if (attempt->start == 0)
		return;
	if (!*attempt->devices)
		add_stretch(loading, attempt, end, NO_LANE);
	for (const char *id = attempt->devices; *id; id += strcspn(id, ","), id += *id == ',') {
		const struct lane *lane =
			find_lane(loading, loading->node[0] ? attempt->host : "", id, strcspn(id, ","));

		if (lane)
			add_stretch(loading, attempt, end, lane - loading->report->lanes);
	}
}

static void keep_command(struct report *report, const struct attempt *attempt)
{
	while (attempt->task <= MOST_COMMANDS_KEPT && report->command_count <= attempt->task)
		if (!APPEND(report->commands, report->command_count))
			return;
	if (attempt->task < report->command_count)
		report->commands[attempt->task] = strdup(attempt->command);
}

static void note_entry(struct loading *loading, const struct entry *entry)
{
	struct report *report = loading->report;

	if (entry->kind == ENTRY_SWEEP && APPEND(loading->sweep_starts, loading->sweep_count)) {
		loading->sweep_starts[loading->sweep_count - 1] = entry->sweep.start;
		loading->unstarted = entry->sweep.unstarted > MAX_TASKS ? 0 : entry->sweep.unstarted;
		loading->node[0] = '\0';
		free(report->resume_command);
		report->resume_command = strdup(entry->sweep.resume_command);
	} else if (entry->kind == ENTRY_SIMULATED) {
		report->summary.simulated = true;
	} else if (entry->kind == ENTRY_NODE) {
		COPY(loading->node, entry->node);
	} else if (entry->kind == ENTRY_DEVICE) {
		struct lane *lane =
			find_lane(loading, loading->node, entry->device.id, strlen(entry->device.id));

		if (lane && !lane->name) {
			lane->name = strdup(entry->device.name);
			snprintf(lane->label, sizeof lane->label, "%s%sGPU %.8s", loading->node,
				 loading->node[0] ? " " : "", entry->device.index);
		}
	} else if (entry->kind == ENTRY_ATTEMPT) {
		bool was_dropped =
			history_of(&loading->history, entry->attempt.task).status.kind == STATUS_DROPPED;
		int is_new = history_note(&loading->history, &entry->attempt);

		loading->out_of_memory |= is_new < 0;
		if (is_new > 0 || was_dropped)
			loading->unstarted -= loading->unstarted > 0;
		if (is_new > 0)
			keep_command(report, &entry->attempt);
		if (entry->attempt.end > 0)
			add_stretches(loading, &entry->attempt, entry->attempt.end);
		report->ended_at = MAX(report->ended_at, MAX(entry->attempt.start, entry->attempt.end));
	}
}

/* The second reading: now it is known which line is each task's last word. */
static void count_if_final(struct loading *loading, const struct attempt *attempt)
{
	struct summary *summary = &loading->report->summary;
	struct past past = history_of(&loading->history, attempt->task);

	if (attempt->task >= loading->history.size || past.status.kind != attempt->status.kind ||
	    past.status.code != attempt->status.code || past.attempts != MIN(attempt->number, UINT16_MAX))
		return;
	loading->history.tasks[attempt->task].status.kind = STATUS_NONE;
	if (status_succeeded(attempt->status)) {
		summary->succeeded++;
	} else if (status_failed(attempt->status)) {
		summary_add_failure(summary, attempt);
	} else if (attempt->status.kind == STATUS_RUNNING &&
		   logs_attempt_is_alive(summary->folder, attempt->task)) {
		summary->running++;
		loading->report->ended_at = clock_calendar();
		add_stretches(loading, attempt, loading->report->ended_at);
	} else {
		summary->unfinished += attempt->status.kind != STATUS_DROPPED;
	}
}

static int by_start(const void *a, const void *b)
{
	return COMPARE(((const struct stretch *)a)->start, ((const struct stretch *)b)->start);
}

static int by_lane_and_start(const void *a, const void *b)
{
	return COMPARE(((const struct stretch *)a)->lane, ((const struct stretch *)b)->lane)
		       ?: by_start(a, b);
}

/* A night between a sweep and its resume is no idle time of the devices', so it is cut out. */
static void close_up_pauses(const struct loading *loading)
{
	struct report *report = loading->report;
	nanos origin = loading->sweep_count > 0 ? loading->sweep_starts[0] : report->ended_at;
	size_t next_sweep = 1;

	SORT(report->stretches, report->stretch_count, by_start);
	if (report->stretch_count > 0)
		origin = MIN(origin, report->stretches[0].start);
	report->started_at = origin;

	nanos latest = origin;

	for (size_t i = 0; i < report->stretch_count; i++) {
		struct stretch *stretch = &report->stretches[i];

		for (;
		     next_sweep < loading->sweep_count && loading->sweep_starts[next_sweep] <= stretch->start;
		     next_sweep++) {
			origin += MAX(loading->sweep_starts[next_sweep] - latest, 0);
			latest = MAX(latest, loading->sweep_starts[next_sweep]);
		}
		latest = MAX(latest, stretch->end);
		stretch->start -= origin;
		stretch->end -= origin;
	}
	report->summary.elapsed = MAX((report->stretch_count > 0 ? latest : report->ended_at) - origin, 0);
}

static void measure_lanes(struct report *report)
{
	nanos covered = 0;

	SORT(report->stretches, report->stretch_count, by_lane_and_start);
	while (report->stretch_count > 0 && report->stretches[report->stretch_count - 1].lane == NO_LANE)
		report->stretch_count--;
	for (size_t i = 0; i < report->stretch_count; i++) {
		const struct stretch *stretch = &report->stretches[i];
		struct lane *lane = &report->lanes[stretch->lane];

		if (lane->count++ == 0) {
			lane->first = i;
			covered = 0;
		}
		/* Tasks that share a device make it busy once. */
		lane->busy += MAX(stretch->end - MAX(stretch->start, covered), 0);
		covered = MAX(covered, stretch->end);
	}
}

int report_load(struct report *report, const char *folder, struct error *error)
{
	SCOPED(loading_free) struct loading loading = { .report = report };
	SCOPED_JOURNAL first = { 0 };
	SCOPED_JOURNAL second = { 0 };
	struct entry entry;

	*report = (struct report){ .summary.folder = folder };
	if (journal_open(&first, folder, error) < 0 || journal_open(&second, folder, error) < 0)
		return -1;
	while (journal_next(&first, &entry))
		note_entry(&loading, &entry);
	while (journal_next(&second, &entry))
		if (entry.kind == ENTRY_ATTEMPT)
			count_if_final(&loading, &entry.attempt);
	report->summary.unfinished += loading.unstarted;
	report->summary.resume_command = report->resume_command;
	summary_sort(&report->summary);
	close_up_pauses(&loading);
	measure_lanes(report);
	return loading.out_of_memory ? fail_memory(error) : 0;
}

void report_free(struct report *report)
{
	for (size_t i = 0; i < report->lane_count; i++) {
		free(report->lanes[i].id);
		free(report->lanes[i].name);
	}
	for (size_t i = 0; i < report->command_count; i++)
		free(report->commands[i]);
	free(report->commands);
	free(report->lanes);
	free(report->stretches);
	free(report->resume_command);
	summary_free(&report->summary);
}
