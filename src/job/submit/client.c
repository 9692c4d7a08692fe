#include "job/submit/client.h"

#include "base/log.h"
#include "base/user.h"
#include "job/cancel.h"
#include "job/submit/devices.h"

void submitted_set_state(const struct submitted *submitted, enum job_state state, const char *detail)
{
	struct job_summary *summary = summary_of(submitted);

	if (summary->state == state && equal(summary->detail, detail))
		return;
	summary->state = state;
	summary->started = state == JOB_RUNNING ? clock_calendar() : summary->started;
	COPY(summary->detail, detail);
	job_record_update(submitted->given.record);
}

void submitted_accept(struct submitted *submitted)
{
	detach_accept(submitted->given.detachment, summary_of(submitted)->id);
	submitted->keeper.client.waits_out_trouble = true;
}

static void before_look(struct keeper *keeper)
{
	struct submitted *submitted = (struct submitted *)keeper;
	struct request *request = &submitted->given.spec->request;

	/* Jobs that ran while this one waited may have improved its estimate. */
	if (request->is_auto && profile_file_has_changed(&submitted->profiles))
		profile_file_estimate(&submitted->profiles, &submitted->attempts, keeper->spec,
				      &keeper->context->machine);
	request->estimate = submitted->attempts.estimate;

	request->excluded.count = submitted->excluded_count;
	if (request->avoided.count > 0)
		devices_exclude_failed(request, keeper->context, submitted->given.record);
}

static void tell_record(struct keeper *keeper, struct event event, const char *text)
{
	struct submitted *submitted = (struct submitted *)keeper;

	/* Until the job is accepted, stderr is still the submitter's. */
	if (event.kind == EVENT_WAITING && !keeper->client.waits_out_trouble)
		log_message("waiting for %s", text);
	submitted_accept(submitted);
	due_leave(&submitted->due);
	keeper_log_event(keeper, event, text);
	if (event.kind == EVENT_WAITING || event.kind == EVENT_TROUBLE) {
		submitted_set_state(submitted, JOB_WAITING, event.kind == EVENT_TROUBLE ? text : "");
		code_note_submission(submitted->given.code);
	} else if (event.kind == EVENT_USE && event.use.booking_kind == BOOKING_AUTO) {
		struct lessons lessons = attempts_note_use(&submitted->attempts, &event.use);

		profile_file_append(&submitted->profiles, &lessons);
	}
}

static int store_options(struct keeper *keeper, const struct text *words, struct error *error)
{
	return job_record_add_changes(((struct submitted *)keeper)->given.record, words, error);
}

static int change_job(struct keeper *keeper, struct job_change *change, struct error *error)
{
	struct submitted *submitted = (struct submitted *)keeper;
	struct job_summary *summary = summary_of(submitted);
	struct job_spec *spec = keeper->spec;

	if (change->kind == JOB_CHANGE_SET) {
		spec->request.excluded.count = submitted->excluded_count;
		if (keeper_set(keeper, &change->words, store_options, error) < 0)
			return -1;
		submitted->excluded_count = spec->request.excluded.count;
		summary->grace = spec->grace;
		job_summary_set_request(summary, &spec->request);
		COPY(summary->name, spec->name ?: "");
	} else if (change->kind == JOB_CHANGE_PAUSE || change->kind == JOB_CHANGE_RESUME) {
		keeper->changes.is_paused = change->kind == JOB_CHANGE_PAUSE;
		summary->flags =
			(summary->flags & ~JOB_IS_PAUSED) | (keeper->changes.is_paused ? JOB_IS_PAUSED : 0);
		if (keeper->changes.is_paused && keeper->in_charge)
			text_add(&change->note, "runs on, but no further attempt starts until it is resumed");
	} else {
		return fail(error, ERROR_INPUT, NULL, "it is not a sweep");
	}
	job_record_sync(submitted->given.record);
	return 0;
}

void submitted_record_cancelled_or_lost(const struct submitted *submitted, int status)
{
	const struct keeper *keeper = &submitted->keeper;

	/* A shutdown sends TERM. The job then counts as lost, so that `--again lost` submits it. */
	if (keeper->cancelled_by == NO_USER)
		job_record_end(submitted->given.record, JOB_LOST, NO_STATUS,
			       "its keeper was told to end, as at a shutdown");
	else if (keeper->cancelled_id && keeper->cancelled_id != summary_of(submitted)->id)
		job_record_end(submitted->given.record, JOB_CANCELLED, status,
			       "by the end of lease " LEASE_ID, keeper->cancelled_id);
	else
		job_record_end(submitted->given.record, JOB_CANCELLED, status, "by %s",
			       user_name(keeper->cancelled_by).text);
}

bool submitted_is_told_to_end(struct keeper *keeper, uint32_t id)
{
	bool is_told = false;

	while (signals_read(keeper->signals, &keeper->signal)) {
		if (signal_cancels(&keeper->signal, id))
			keeper_note_cancel(keeper);
		/* Until it is known what follows an attempt, the asker of a change keeps asking. */
		else if (!keeper->in_charge && !is_told)
			keeper_take_change(keeper);
		is_told |= keeper->cancelled_by != NO_USER || keeper->signal.ssi_signo == SIGTERM;
	}
	return is_told;
}

struct client submitted_client(const struct submission *submission)
{
	return (struct client){ tell_record,
				before_look,
				change_job,
				.socket = -1,
				.records_result = true,
				.lease = { .flags = LEASE_IS_PATIENT,
					   .id = submission->record->summary.id,
					   .arrived_at = clock_now() } };
}
