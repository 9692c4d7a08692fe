/* What a keeper does about its job's memory: reporting it, enforcing a booking, and explaining a failure. */
#include <stdio.h>

#include "base/hash.h"
#include "base/log.h"
#include "job/keeper/keeper.h"
#include "job/keeper/last_output.h"
#include "lease/observe/rivals.h"

/* Memory that no process is listed for may be an earlier job's, which is freed within this. */
#define UNMEASURED_WARNING_TIME (10 * SECOND)
#define ENFORCEMENT_PAUSE (2 * SECOND)
#define CROWDING_CHECK_PAUSE MINUTE

static enum booking_kind booking_kind_of(const struct request *request)
{
	if (request->is_auto)
		return BOOKING_AUTO;
	return request->memory || request->share < WHOLE ? BOOKING_SHARE : BOOKING_WHOLE;
}

static bool is_enforced(const struct job_spec *spec)
{
	return spec->enforce && booking_kind_of(&spec->request) == BOOKING_SHARE;
}

static void tell_of_obstacle(const struct job_spec *spec, const char *obstacle)
{
	if (spec->request.is_auto || is_enforced(spec))
		log_message("%s, since %s", use_loss_unmeasured(spec->request.is_auto), obstacle);
}

void keeper_check_measurable(const struct keeper *keeper)
{
	const struct context *context = keeper->context;
	int first = bitset_next(lease_devices(keeper->lease), 0);
	const struct device *device = first < 0 ? NULL : &context->inventory.devices[first];

	if (device && machine_is_recording(&context->machine))
		tell_of_obstacle(keeper->spec, "use cannot be measured on a simulated machine");
	else if (device && (keeper->spec->request.is_auto || !device->lists_processes) &&
		 device_packing_obstacle(device))
		tell_of_obstacle(keeper->spec, device_packing_obstacle(device));
}

static void note_usage(struct keeper *keeper, const struct usage *usage)
{
	struct job_use *use = &keeper->job->use;

	use->peak = MAX(use->peak, usage->peak);
	use->booked = lease_booked_memory(keeper->lease, usage);
	use->load = usage->peak > 0 ? MIN(usage->load, 100) : use->load;
	use->booking_kind = booking_kind_of(&keeper->spec->request);
	use->was_unmeasured |= usage->latest.memory == UNKNOWN;
	use->is_settled = usage->is_settled;
	use->was_over_booking |= usage->latest.is_over_booking && use->booking_kind == BOOKING_SHARE;
}

static void enforce(struct keeper *keeper)
{
	if (clock_now() < keeper->enforce_at)
		return;

	SCOPED_INVENTORY reading = { 0 };
	struct usage_sample sample = keeper_sample(keeper, &reading);

	keeper->enforce_at = deadline_after(ENFORCEMENT_PAUSE);
	if (sample.memory != UNKNOWN)
		keeper->job->use.peak = MAX(keeper->job->use.peak, sample.memory);
	if (!sample.is_over_booking)
		joined_enforce(keeper, &reading);
	else if (keeper->job->ending == ENDING_NONE)
		keeper_end_job(keeper, ENDING_OVER_BOOKING);
}

static bool is_unmeasured(const struct usage *usage)
{
	return usage->peak == 0 && usage->latest.memory == UNKNOWN &&
	       usage->started_at < clock_now() - UNMEASURED_WARNING_TIME;
}

static void tell_of_use(struct keeper *keeper)
{
	keeper->client.tell(keeper, (struct event){ EVENT_USE, .use = keeper->job->use }, "");
}

/* A job of `-m auto` has its cards to itself, but for its owner's other jobs. */
static uint64_t promised_memory(const struct keeper *keeper)
{
	const struct job_use *use = &keeper->job->use;

	return use->booking_kind == BOOKING_SHARE ? use->booked : lease_device_memory(keeper->lease);
}

/* Whether the job had much less room than it was promised. A desktop or a context takes a little. */
static bool was_crowded(const struct keeper *keeper, const struct usage *usage)
{
	uint64_t promised = promised_memory(keeper);
	uint64_t room = usage->peak > 0 ? usage->free_beside : usage->latest.card_free;

	return usage->measured_at > 0 && !keeper->spec->request.ignore_busy && promised != UNKNOWN &&
	       room < promised && room + MIN(usage->peak, promised) < promised - promised / 10;
}

/* Asks the driver who has memory that the job was promised. False if nobody has. */
static bool find_rivals(struct keeper *keeper)
{
	SCOPED_TEXT names = { 0 };

	lease_describe_rivals(&names, keeper->lease, promised_memory(keeper));
	if (names.length > 0)
		COPY(keeper->crowded_by, names.data);
	return names.length > 0;
}

/* Whoever takes the job's memory may run out too, and be gone by the time that the job has ended. */
static void note_crowding(struct keeper *keeper, const struct usage *usage)
{
	if (clock_now() < keeper->crowding_check_at || !was_crowded(keeper, usage) ||
	    (keeper->job->use.booking_kind == BOOKING_AUTO && usage->had_neighbours))
		return;
	keeper->crowding_check_at = deadline_after(CROWDING_CHECK_PAUSE);
	find_rivals(keeper);
}

bool keeper_measure(struct keeper *keeper)
{
	const struct job_use before = keeper->job->use;
	const struct job_use *use = &keeper->job->use;
	struct usage usage = lease_usage(keeper->lease);

	note_usage(keeper, &usage);
	note_crowding(keeper, &usage);
	keeper_check_idleness(keeper, &usage);
	if (!keeper->warned_unmeasured && is_unmeasured(&usage)) {
		keeper->warned_unmeasured = true;
		tell_of_obstacle(keeper->spec, NO_USE_BY_PROCESS);
	}

	bool is_newly_over = use->was_over_booking && !before.was_over_booking && !is_enforced(keeper->spec);
	bool is_rebooked = use->booking_kind == BOOKING_AUTO &&
			   (use->booked != before.booked || use->is_settled != before.is_settled);

	if (is_enforced(keeper->spec) && usage.latest.is_over_booking && !keeper->joined.must_leave)
		enforce(keeper);
	else if (is_newly_over || is_rebooked)
		tell_of_use(keeper);
	return request_is_packed(&keeper->spec->request) && !use->is_settled && !keeper->warned_unmeasured;
}

/* If allot ended the job, an out-of-memory message in its output may be one that it recovered from. */
static bool failed_by_itself(const struct job *job)
{
	return (job->ending == ENDING_NONE || job->ending == ENDING_CLEANUP) &&
	       status_failed(job_status(job));
}

/* Any `>` counts, since one within quotes may be for an inner shell. */
static bool may_have_unseen_output(const struct keeper *keeper, const struct last_output *output)
{
	return !output->fingerprint || strchr(keeper->spec->command, '>');
}

static bool was_told_to_end(const struct job *job)
{
	return WIFSIGNALED(job->status) &&
	       (WTERMSIG(job->status) == SIGINT || WTERMSIG(job->status) == SIGTERM);
}

static void note_neighbours(struct keeper *keeper)
{
	struct job_use *use = &keeper->job->use;

	/* The neighbour that took the memory may have done so since the last reading. */
	if (use->shortage)
		lease_usage_now(keeper->lease);

	struct neighbours neighbours = lease_neighbours(keeper->lease);

	use->had_neighbours = neighbours.was_there;
	use->neighbour_overran = neighbours.overran;
}

static void blame_rivals(struct keeper *keeper, const struct usage *usage)
{
	struct job *job = keeper->job;
	bool was_seen = keeper->crowded_by[0] && was_crowded(keeper, usage);

	if (keeper->spec->request.ignore_busy || job->use.peak > promised_memory(keeper) ||
	    !(job->use.shortage || job->use.may_have_run_out) || !(find_rivals(keeper) || was_seen))
		return;
	job->use.is_blameless = true;
	job->use.shortage = job->use.shortage ?: SHORTAGE_LIKELY;
	snprintf(job->explanation, sizeof job->explanation,
		 "%s out of GPU memory within its booking, because of %s",
		 job->use.shortage == SHORTAGE_REPORTED ? "ran" : "may have run", keeper->crowded_by);
}

static void explain_failure(struct keeper *keeper, const struct usage *usage,
			    const struct last_output *output)
{
	struct job_use *use = &keeper->job->use;
	bool is_auto = use->booking_kind == BOOKING_AUTO;
	bool lacked_ram = use->host.shortage == SHORTAGE_REPORTED;
	bool is_unseen = may_have_unseen_output(keeper, output);

	/* TensorFlow and vLLM fill a card by design, so a full one means something only beside other jobs. */
	if (output->reports_oom && !lacked_ram)
		use->shortage = SHORTAGE_REPORTED;
	else if (usage->had_neighbours && use->booking_kind != BOOKING_WHOLE && !lacked_ram &&
		 packing_was_short_of_memory(usage, keeper->job->device_memory,
					     output->fingerprint || !is_auto))
		use->shortage = SHORTAGE_LIKELY;
	use->fingerprint = is_unseen ? 0 : hash_mix(output->fingerprint, keeper->job->status);
	if (request_is_packed(&keeper->spec->request))
		note_neighbours(keeper);

	/* A job can allocate and fail between two samples, and then only its output tells that it did. */
	bool had_company = use->had_neighbours || use->booking_kind == BOOKING_SHARE || keeper->crowded_by[0];

	use->may_have_run_out = !was_told_to_end(keeper->job) &&
				(use->peak > 0 || use->was_unmeasured || (is_unseen && had_company));
	if (!use->had_neighbours && !lacked_ram)
		blame_rivals(keeper, usage);
	else if (use->shortage && find_rivals(keeper))
		snprintf(keeper->job->explanation, sizeof keeper->job->explanation,
			 "had to share its card with %s", keeper->crowded_by);
}

/* A job whose card has failed may crash, or hang until its time is up. */
static void blame_lost_device(struct keeper *keeper, const struct usage *usage)
{
	struct job *job = keeper->job;
	bool has_failed =
		failed_by_itself(job) ? !was_told_to_end(job) : job_status(job).kind == STATUS_TIMEOUT;
	SCOPED_TEXT which = { 0 };

	/* `run` never tries again, so a command that fails at once is not worth a start of the driver. */
	if (!has_failed || (keeper->client.launcher && usage->measured_at == 0) ||
	    !lease_describe_lost_device(&which, keeper->lease))
		return;
	job->use.is_blameless = true;
	snprintf(job->explanation, sizeof job->explanation, "lost %s while it ran", text_string(&which));
}

void keeper_measure_end(struct keeper *keeper, int output_fd, off_t from)
{
	struct job_use *use = &keeper->job->use;
	struct usage usage = lease_last_usage(keeper->lease);
	bool was_warned = use->was_over_booking;

	note_usage(keeper, &usage);
	keeper->job->device_memory = lease_device_memory(keeper->lease);
	/*
	 * A short job can pass its booking and end between two of its keeper's looks. With several devices,
	 * the peak and the booking may be of different ones.
	 */
	if (!was_warned && use->booking_kind == BOOKING_SHARE && use->booked > 0 && use->peak > use->booked &&
	    keeper->spec->request.count == 1 && !is_enforced(keeper->spec))
		tell_of_use(keeper);
	keeper_measure_host_end(keeper, failed_by_itself(keeper->job));
	if (keeper->job->ending == ENDING_OVER_BOOKING && use->host.shortage != SHORTAGE_ENFORCED)
		use->shortage = SHORTAGE_ENFORCED;
	if (use->shortage || use->is_blameless || bitset_is_empty(lease_devices(keeper->lease)))
		return;
	blame_lost_device(keeper, &usage);
	if (use->is_blameless || !failed_by_itself(keeper->job))
		return;

	struct last_output output = last_output_read(output_fd, from);

	explain_failure(keeper, &usage, &output);
}
