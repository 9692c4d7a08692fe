#include "show/leases.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/json.h"
#include "base/process.h"
#include "base/user.h"
#include "lease/status.h"
#include "show/jobs.h"
#include "show/table.h"

#define IDLENESS_WORTH_SHOWING MINUTE

static void describe_devices(struct text *out, const struct lease_status *lease)
{
	for (size_t i = 0; i < lease->device_count; i++) {
		text_separate(out, ",");
		if (lease->devices[i].index >= 0)
			text_printf(out, "%d", lease->devices[i].index);
		else
			text_add(out, lease->devices[i].id);
	}
}

static void describe_obstacle(struct text *out, const struct lease_status *waiter)
{
	SCOPED_TEXT idle = { 0 };

	describe_devices(&idle, waiter);
	if (waiter->verdict == VERDICT_ASLEEP)
		text_add(out, "passed over: it does not answer");
	else if (waiter->obstacle)
		text_printf(out, "can no longer be met: %s", waiter->obstacle);
	else if (waiter->needs_drained)
		text_add(out, "needs a drained device");
	else if (waiter->verdict == VERDICT_LIMITED)
		text_add(out, "its user is at max-gpus-per-user");
	else if (waiter->displaces)
		text_add(out, "preemptible jobs are giving way");
	else if (waiter->verdict == VERDICT_BLOCKED)
		text_add(out, "blocked by outside use");
	else if (waiter->verdict == VERDICT_GO)
		text_add(out, "starting");
	else if (idle.length > 0)
		text_printf(out, "GPU %s kept idle for it", idle.data);
	else
		text_add(out, "waits for leases to end");
	if (waiter->starts_by)
		text_printf(out, "; starts within %s",
			    format_duration(MAX(waiter->starts_by - clock_calendar(), 0)).text);
}

static void describe_progress(struct text *out, const struct lease_status *sweep)
{
	const struct sweep_progress *progress = &sweep->progress;

	text_printf(out, "%" PRIu64, progress->succeeded + progress->failed);
	if (progress->total != UNKNOWN)
		text_printf(out, "/%" PRIu64, progress->total);
	text_printf(out, " done, %" PRIu64 " running", progress->running);
	if (progress->failed > 0)
		text_printf(out, ", %" PRIu64 " failed", progress->failed);
}

static struct label format_activity(const struct lease_status *lease)
{
	struct label label = { "-" };

	if (lease->idle >= IDLENESS_WORTH_SHOWING)
		snprintf(label.text, sizeof label.text, "idle %s", format_duration(lease->idle).text);
	else if (lease->utilization != UNKNOWN)
		snprintf(label.text, sizeof label.text, "%u%%", (unsigned)lease->utilization);
	return label;
}

static void add_lease_row(struct table *table, const struct lease_status *lease)
{
	SCOPED_TEXT amount = { 0 };
	SCOPED_TEXT where = { 0 };
	const char *title = lease->name[0] ? lease->name : lease->command;

	describe_amount(&amount, lease->count, lease->share,
			lease->guess == UNKNOWN ? lease->memory : lease->guess);
	if (lease->is_auto)
		text_add(&amount, " (auto)");
	if (lease->is_preemptible)
		text_add(&amount, ", preemptible");
	if (lease->parent)
		text_printf(&amount, " of " LEASE_ID, lease->parent);
	(lease->is_sweep  ? describe_progress
	 : lease->is_held ? describe_devices
			  : describe_obstacle)(&where, lease);
	table_add(table, LEASE_ID, lease->id);
	table->style = lease->is_held ? STYLE_GOOD : STYLE_WARNING;
	table_add(table, "%s", lease->is_sweep ? "sweep" : lease->is_held ? "running" : "waiting");
	table->style = STYLE_PLAIN;
	table_add(table, "%s", user_name(lease->user).text);
	table_add(table, "%d", lease->launcher);
	table_add(table, "%s", format_duration(clock_calendar() - MAX(lease->since, 0)).text);
	table_add(table, "%s", lease->is_sweep ? "-" : text_string(&amount));
	table->style = lease->is_over_booking ? STYLE_WARNING : STYLE_PLAIN;
	table_add(table, "%s%s", lease->used == UNKNOWN ? "-" : format_size(lease->used).text,
		  lease->is_over_booking ? " (over)" : "");
	table->style = STYLE_PLAIN;
	table_add(table, "%s", format_activity(lease).text);
	table_add(table, "%s", where.length ? where.data : "-");
	if (lease->leftovers)
		table_add(table, "%s, left by %s", lease->leftovers, title);
	else
		table_add(table, "%s", title);
}

/* For a submitted job that has no place in the queue, since it waits for other jobs. */
static void add_job_row(struct table *table, const struct job_summary *job)
{
	table_add(table, LEASE_ID, job->id);
	table->style = STYLE_WARNING;
	table_add(table, "%s", job_state_name(job->state));
	table->style = STYLE_PLAIN;
	table_add(table, "%s", user_name(user_id()).text);
	table_add(table, "%d", job->keeper);
	table_add(table, "%s", format_duration(MAX(clock_calendar() - job->submitted, 0)).text);
	for (int column = 0; column < 3; column++)
		table_add(table, "-");
	table_add(table, "%s", job->detail[0] ? job->detail : "-");
	table_add(table, "%s", job->name[0] ? job->name : job->command);
}

static void add_outside_row(struct table *table, const struct context *context,
			    const struct outside_process *outside)
{
	struct process process = { .name = "-" };
	struct label user = user_name(process_owner(local_pid(context, outside->pid)));

	process_read(&process, local_pid(context, outside->pid));
	if (outside->pid)
		table_add(table, "%d", outside->pid);
	else
		table_add(table, "unlisted");
	table_add(table, "%s", user.text[0] ? user.text : "-");
	if (device_is_usable(outside->device))
		table_add(table, "%d", outside->device->index);
	else
		table_add(table, "%s", outside->device->id);
	table_add(table, "%s", format_size(outside->memory).text);
	table_add(table, "%s", process.name);
}

static void add_outside_table(struct text *out, const struct screen *screen, const struct context *context,
			      const struct machine_status *status)
{
	SCOPED_TABLE table = { .cut_to_fit = true };

	text_add_char(out, '\n');
	table_add_headings(&table, "OUTSIDE PID,USER,DEVICE,MEMORY,COMMAND");
	for (size_t i = 0; i < status->outside_count; i++)
		add_outside_row(&table, context, &status->outside[i]);
	table_render(&table, screen, out);
}

void leases_as_tables(struct text *out, const struct screen *screen, struct context *context, bool with_ended)
{
	SCOPED_JOB_LIST list = NO_JOB_LIST;
	SCOPED_TABLE table = { .cut_to_fit = true };

	job_list_load(&list, context, with_ended);
	table_add_headings(&table, "ID,STATE,USER,PID,FOR,REQUEST,USED,UTIL,DEVICES,COMMAND");
	for (size_t i = 0; i < list.status.lease_count; i++)
		add_lease_row(&table, &list.status.leases[i]);
	FOR_EACH_JOB (job, &list)
		if (!job->lease && !job_has_ended(&job->summary))
			add_job_row(&table, &job->summary);
	table_render(&table, screen, out);
	if (list.status.outside_count > 0)
		add_outside_table(out, screen, context, &list.status);
	if (with_ended)
		jobs_as_table(out, screen, &list);
}

static void add_ids(struct json *json, const char *key, const struct leased_device *devices, size_t count)
{
	json_open(json, key, '[');
	for (size_t i = 0; i < count; i++)
		json_string(json, NULL, devices[i].id);
	json_close(json, ']');
}

static void add_lease_json(struct json *json, const struct lease_status *lease)
{
	SCOPED_TEXT obstacle = { 0 };

	if (!lease->is_held)
		describe_obstacle(&obstacle, lease);
	else if (lease->leftovers)
		text_printf(&obstacle, "the command has ended, and left %s", lease->leftovers);
	json_open(json, NULL, '{');
	json_string(json, "id", lease_id_label(lease->id).text);
	json_string(json, "state", lease->is_held ? "running" : "waiting");
	json_string(json, "user", user_name(lease->user).text);
	json_index(json, "pid", lease->launcher);
	add_ids(json, "devices", lease->devices, lease->is_held ? lease->device_count : 0);
	json_real(json, "share", (double)lease->booked / WHOLE);
	json_string(json, "command", lease->command);
	json_number(json, "count", lease->count);
	json_number(json, "memory", lease->memory ?: lease->guess);
	json_index(json, "since", lease->since / SECOND);
	json_string(json, "parent", lease_id_label(lease->parent).text);
	add_ids(json, "reserved", lease->devices, lease->is_held ? 0 : lease->device_count);
	json_string(json, "detail", text_string(&obstacle));
	json_number(json, "used", lease->used);
	json_bool(json, "over_booking", lease->is_over_booking);
	json_number(json, "peak", lease->peak);
	json_number(json, "utilization", lease->utilization);
	json_index(json, "idle", lease->idle < 0 ? -1 : lease->idle / SECOND);
	json_bool(json, "auto", lease->is_auto);
	json_string(json, "name", lease->name);
	json_string(json, "sweep", lease_id_label(lease->sweep).text);
	json_index(json, "port", lease->port ?: -1);
	json_bool(json, "preemptible", lease->is_preemptible);
	json_index(json, "latest_start", lease->starts_by ? lease->starts_by / SECOND : -1);
	json_index(json, "deadline", lease->deadline ? lease->deadline / SECOND : -1);
	json_close(json, '}');
}

static void add_sweep_json(struct json *json, const struct lease_status *sweep)
{
	json_open(json, NULL, '{');
	json_string(json, "id", lease_id_label(sweep->id).text);
	json_string(json, "name", sweep->name);
	json_string(json, "user", user_name(sweep->user).text);
	json_index(json, "pid", sweep->launcher);
	json_string(json, "command", sweep->command);
	json_index(json, "since", sweep->since / SECOND);
	json_number(json, "tasks", sweep->progress.total);
	json_number(json, "succeeded", sweep->progress.succeeded);
	json_number(json, "failed", sweep->progress.failed);
	json_number(json, "running", sweep->progress.running);
	json_close(json, '}');
}

static void add_outside_json(struct json *json, const struct context *context,
			     const struct outside_process *outside)
{
	json_open(json, NULL, '{');
	json_index(json, "pid", outside->pid ?: -1);
	json_string(json, "user", user_name(process_owner(local_pid(context, outside->pid))).text);
	json_string(json, "device", outside->device->id);
	json_number(json, "memory", outside->memory);
	json_close(json, '}');
}

void leases_as_json(struct text *out, struct context *context, bool with_ended)
{
	SCOPED_JOB_LIST list = NO_JOB_LIST;
	const struct machine_status *status = &list.status;
	struct json json = { .out = out };

	job_list_load(&list, context, with_ended);
	json_open(&json, NULL, '{');
	json_number(&json, "version", 1);
	json_bool(&json, "simulated", machine_is_simulated(&context->machine));
	json_open(&json, "leases", '[');
	for (size_t i = 0; i < status->lease_count; i++)
		if (!status->leases[i].is_sweep)
			add_lease_json(&json, &status->leases[i]);
	json_close(&json, ']');
	json_open(&json, "sweeps", '[');
	for (size_t i = 0; i < status->lease_count; i++)
		if (status->leases[i].is_sweep)
			add_sweep_json(&json, &status->leases[i]);
	json_close(&json, ']');
	json_open(&json, "outside", '[');
	for (size_t i = 0; i < status->outside_count; i++)
		add_outside_json(&json, context, &status->outside[i]);
	json_close(&json, ']');
	if (with_ended)
		jobs_as_json(&json, &list);
	json_close(&json, '}');
}
