#include "base/hash.h"
#include "job/logs.h"
#include "sweep/history.h"
#include "sweep/report/report.h"
#include "sweep/task.h"

/* Marks an attempt that had no device. It still counts towards the sweep's elapsed time. */
#define NO_TIMELINE UINT32_MAX

/* The state that is needed only while a journal is being read. */
struct loader {
	struct report *report;
	struct history history;
	nanos *sweep_starts;
	size_t sweep_count;
	uint64_t unstarted;
	char node[HOST_NAME_MAX + 1]; /* from the latest node entry since the sweep last started */
	bool out_of_memory;
};

static void loader_free(struct loader *loader)
{
	history_free(&loader->history);
	free(loader->sweep_starts);
}

/*
 * Finds or adds a device's timeline. The key includes the node, since an id that is made from a PCI address
 * can be the same on every node.
 */
static struct timeline *find_timeline(struct loader *loader, const char *node, const char *id, size_t length)
{
	struct report *report = loader->report;
	uint64_t key = hash_bytes(hash_string(0, node), id, length);

	for (size_t i = 0; i < report->timeline_count; i++)
		if (report->timelines[i].key == key)
			return &report->timelines[i];

	SCOPED_MEMORY char *copy = strndup(id, length);
	struct timeline *timeline = copy && report->timeline_count < MAX_DEVICES
					    ? APPEND(report->timelines, report->timeline_count)
					    : NULL;

	if (timeline) {
		timeline->key = key;
		COPY(timeline->node, node);
		COPY(timeline->label, copy);
		timeline->id = MOVE(copy);
	}
	return timeline;
}

static void add_interval(struct loader *loader, const struct attempt *attempt, nanos end, uint32_t timeline)
{
	struct interval *interval = APPEND(loader->report->intervals, loader->report->interval_count);

	loader->out_of_memory |= !interval;
	if (interval)
		*interval = (struct interval){ attempt->start,   MAX(end, attempt->start),
					       attempt->task,    attempt->number,
					       timeline,         attempt->status,
					       attempt->use.peak };
}

static void add_intervals(struct loader *loader, const struct attempt *attempt, nanos end)
{
	if (attempt->start == 0)
		return;
	if (!*attempt->devices)
		add_interval(loader, attempt, end, NO_TIMELINE);
	for (const char *id = attempt->devices; *id; id += strcspn(id, ","), id += *id == ',') {
		const struct timeline *timeline =
			find_timeline(loader, loader->node[0] ? attempt->host : "", id, strcspn(id, ","));

		if (timeline)
			add_interval(loader, attempt, end, timeline - loader->report->timelines);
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

static void note_entry(struct loader *loader, const struct entry *entry)
{
	struct report *report = loader->report;

	if (entry->kind == ENTRY_SWEEP && APPEND(loader->sweep_starts, loader->sweep_count)) {
		loader->sweep_starts[loader->sweep_count - 1] = entry->sweep.start;
		loader->unstarted = entry->sweep.unstarted > MAX_TASKS ? 0 : entry->sweep.unstarted;
		loader->node[0] = report->summary.stop_reason[0] = '\0';
		free(report->resume_command);
		report->resume_command = strdup(entry->sweep.resume_command);
	} else if (entry->kind == ENTRY_SIMULATED) {
		report->summary.simulated = true;
	} else if (entry->kind == ENTRY_STOP) {
		COPY(report->summary.stop_reason, entry->stop_reason);
	} else if (entry->kind == ENTRY_NODE) {
		COPY(loader->node, entry->node);
	} else if (entry->kind == ENTRY_DEVICE) {
		struct timeline *timeline =
			find_timeline(loader, loader->node, entry->device.id, strlen(entry->device.id));

		if (timeline && !timeline->name) {
			timeline->name = strdup(entry->device.name);
			snprintf(timeline->label, sizeof timeline->label, "%s%sGPU %.8s", loader->node,
				 loader->node[0] ? " " : "", entry->device.index);
		}
	} else if (entry->kind == ENTRY_ATTEMPT) {
		bool was_dropped =
			history_of(&loader->history, entry->attempt.task).status.kind == STATUS_DROPPED;
		int is_new = history_note(&loader->history, &entry->attempt);

		loader->out_of_memory |= is_new < 0;
		if (is_new > 0 || was_dropped)
			loader->unstarted -= loader->unstarted > 0;
		if (is_new > 0)
			keep_command(report, &entry->attempt);
		if (entry->attempt.end > 0)
			add_intervals(loader, &entry->attempt, entry->attempt.end);
		report->ended_at = MAX(report->ended_at, MAX(entry->attempt.start, entry->attempt.end));
	}
}

/* The second pass over the journal, when it is known which entry is each task's last. */
static void count_if_final(struct loader *loader, const struct attempt *attempt)
{
	struct summary *summary = &loader->report->summary;
	struct past past = history_of(&loader->history, attempt->task);

	if (attempt->task >= loader->history.size || past.status.kind != attempt->status.kind ||
	    past.status.code != attempt->status.code || past.attempts != MIN(attempt->number, UINT16_MAX))
		return;
	loader->history.tasks[attempt->task].status.kind = STATUS_NONE;
	advice_note(&summary->peaks, &attempt->use);
	if (status_succeeded(attempt->status)) {
		summary->succeeded++;
	} else if (status_failed(attempt->status) && !attempt->use.runs_again) {
		summary_add_failure(summary, attempt);
	} else if (attempt->status.kind == STATUS_RUNNING &&
		   logs_attempt_is_alive(summary->folder, attempt->task)) {
		summary->running++;
		loader->report->ended_at = clock_calendar();
		add_intervals(loader, attempt, loader->report->ended_at);
	} else {
		summary->unfinished += attempt->status.kind != STATUS_DROPPED;
	}
}

static int by_start(const void *a, const void *b)
{
	return COMPARE(((const struct interval *)a)->start, ((const struct interval *)b)->start);
}

static int by_timeline_and_start(const void *a, const void *b)
{
	return COMPARE(((const struct interval *)a)->timeline, ((const struct interval *)b)->timeline)
		       ?: by_start(a, b);
}

/* The pause between a sweep and its resume is not idle time for the devices, so it is cut out. */
static void remove_pauses(const struct loader *loader)
{
	struct report *report = loader->report;
	nanos origin = loader->sweep_count > 0 ? loader->sweep_starts[0] : report->ended_at;
	size_t next_sweep = 1;

	SORT(report->intervals, report->interval_count, by_start);
	if (report->interval_count > 0)
		origin = MIN(origin, report->intervals[0].start);
	report->started_at = origin;

	nanos latest = origin;

	for (size_t i = 0; i < report->interval_count; i++) {
		struct interval *interval = &report->intervals[i];

		for (;
		     next_sweep < loader->sweep_count && loader->sweep_starts[next_sweep] <= interval->start;
		     next_sweep++) {
			origin += MAX(loader->sweep_starts[next_sweep] - latest, 0);
			latest = MAX(latest, loader->sweep_starts[next_sweep]);
		}
		latest = MAX(latest, interval->end);
		interval->start -= origin;
		interval->end -= origin;
	}
	report->summary.elapsed = MAX((report->interval_count > 0 ? latest : report->ended_at) - origin, 0);
}

static void measure_timelines(struct report *report)
{
	nanos covered = 0;

	SORT(report->intervals, report->interval_count, by_timeline_and_start);
	while (report->interval_count > 0 &&
	       report->intervals[report->interval_count - 1].timeline == NO_TIMELINE)
		report->interval_count--;
	for (size_t i = 0; i < report->interval_count; i++) {
		const struct interval *interval = &report->intervals[i];
		struct timeline *timeline = &report->timelines[interval->timeline];

		if (timeline->count++ == 0) {
			timeline->first = i;
			covered = 0;
		}
		/* Time during which several tasks share the device is counted once. */
		timeline->busy += MAX(interval->end - MAX(interval->start, covered), 0);
		covered = MAX(covered, interval->end);
	}
}

int report_load(struct report *report, const char *folder, struct error *error)
{
	SCOPED(loader_free) struct loader loader = { .report = report };
	SCOPED_JOURNAL first = { 0 };
	SCOPED_JOURNAL second = { 0 };
	struct entry entry;

	*report = (struct report){ .summary.folder = folder };
	if (journal_open(&first, folder, error) < 0 || journal_open(&second, folder, error) < 0)
		return -1;
	while (journal_next(&first, &entry))
		note_entry(&loader, &entry);
	while (journal_next(&second, &entry))
		if (entry.kind == ENTRY_ATTEMPT)
			count_if_final(&loader, &entry.attempt);
	report->summary.unfinished += loader.unstarted;
	report->summary.resume_command = report->resume_command;
	summary_sort(&report->summary);
	remove_pauses(&loader);
	measure_timelines(report);
	return loader.out_of_memory ? fail_memory(error) : 0;
}

void report_free(struct report *report)
{
	for (size_t i = 0; i < report->timeline_count; i++) {
		free(report->timelines[i].id);
		free(report->timelines[i].name);
	}
	for (size_t i = 0; i < report->command_count; i++)
		free(report->commands[i]);
	free(report->commands);
	free(report->timelines);
	free(report->intervals);
	free(report->resume_command);
	summary_free(&report->summary);
}
