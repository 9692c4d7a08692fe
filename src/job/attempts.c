#include "job/attempts.h"

/*
 * A job that is crowded out time and again may want more than it booked, and one that loses card after card
 * may be what breaks them.
 */
#define MOST_EXCUSES 5
/* Less is not worth a booking. */
#define LEAST_RAM_LEARNT (32 * MIB)

static void learn(struct lessons *lessons, uint64_t key, uint64_t peak, const struct job_use *use)
{
	lessons->items[lessons->count++] = (struct observation){ key, peak, use->load };
}

static void learn_ram(struct lessons *lessons, uint64_t key, const struct job_use *use)
{
	if (use->host.pinned_peak >= LEAST_RAM_LEARNT)
		lessons->items[lessons->count++] =
			(struct observation){ profile_key_of_ram(key), .peak = use->host.pinned_peak };
}

/* An attempt counts for its program once, and again only if it has grown markedly since. */
static void learn_of_program(struct lessons *lessons, struct attempts *attempts, const struct job_use *use)
{
	if (use->peak <= attempts->peak_learnt + attempts->peak_learnt / 10)
		return;
	attempts->peak_learnt = use->peak;
	learn(lessons, attempts->keys.program, use->peak, use);
}

struct lessons attempts_note_use(struct attempts *attempts, const struct job_use *use)
{
	struct lessons lessons = { 0 };

	/* A job that ran out of memory is known to grow, so its early use would only mislead. */
	if (use->is_settled && (attempts->shortages == 0 || use->peak >= attempts->estimate.peak))
		learn_of_program(&lessons, attempts, use);
	if (lessons.count > 0)
		learn_ram(&lessons, attempts->keys.program, use);
	return lessons;
}

static bool is_known(const struct own_faults *faults, uint64_t fingerprint)
{
	for (size_t i = 0; i < ARRAY_SIZE(faults->items); i++)
		if (fingerprint && faults->items[i] == fingerprint)
			return true;
	return false;
}

/* Cards of one model differ a little in what their driver reserves. */
static bool could_have_had_more(const struct attempt_end *end)
{
	return end->use.had_neighbours || end->device_memory < end->most_memory - end->most_memory / 50;
}

void own_faults_note(struct own_faults *faults, const struct attempt_end *end)
{
	const struct job_use *use = &end->use;

	if (!use->fingerprint || use->shortage || could_have_had_more(end) ||
	    is_known(faults, use->fingerprint))
		return;
	memmove(faults->items + 1, faults->items, sizeof faults->items - sizeof *faults->items);
	faults->items[0] = use->fingerprint;
}

/* No list of messages is complete, so only a run alone on the largest devices can clear a guess. */
static bool needs_run_alone(const struct attempts *earlier, const struct attempt_end *end)
{
	return end->use.may_have_run_out && !end->use.shortage && could_have_had_more(end) &&
	       earlier->least_memory != UNKNOWN && !is_known(&earlier->own_faults, end->use.fingerprint);
}

static bool puts_guess_in_doubt(const struct attempts *earlier, const struct attempt_end *end)
{
	return needs_run_alone(earlier, end) || (end->use.shortage && end->use.had_neighbours);
}

static struct lessons lessons_of(struct attempts attempts, const struct attempt_end *end,
				 enum followup_kind kind)
{
	const struct job_use *use = &end->use;
	const struct estimate *estimate = &attempts.estimate;
	struct lessons lessons = { 0 };

	if (status_succeeded(end->status))
		learn_ram(&lessons, attempts.keys.program, use);
	/* One run that filled the host must not make all of its program's runs wait for as much. */
	if (status_succeeded(end->status) || use->host.shortage == SHORTAGE_REPORTED)
		learn_ram(&lessons, attempts.keys.command, use);
	if (status_succeeded(end->status) && use->peak > 0) {
		learn_of_program(&lessons, &attempts, use);
		learn(&lessons, attempts.keys.command, use->peak, use);
	}
	/* What another attempt would have asked for is left to the command's next job. */
	if (status_succeeded(end->status) || (kind != FOLLOWUP_DONE && !end->is_last))
		return lessons;
	/* The attempt may have ended before its peak, so it can only raise what is known of the command. */
	if (attempts.shortages == 0 && estimate->kind == ESTIMATE_FIRM && use->peak > estimate->peak)
		learn(&lessons, attempts.keys.command, use->peak, use);
	if (puts_guess_in_doubt(&attempts, end))
		learn(&lessons, attempts.keys.command, PEAK_IN_DOUBT, use);
	return lessons;
}

static enum followup_kind kind_after(const struct job_spec *spec, const struct attempts *earlier,
				     const struct attempt_end *end)
{
	bool needs_larger = end->use.shortage && end->device_memory < end->most_memory;

	if (end->was_preempted)
		return FOLLOWUP_QUEUE_AGAIN;
	if (!status_is_fault(end->status))
		return FOLLOWUP_DONE;
	if (end->use.is_blameless && earlier->excuses < MOST_EXCUSES)
		return FOLLOWUP_EXCUSED;
	if (spec->request.is_auto && (puts_guess_in_doubt(earlier, end) || needs_larger))
		return FOLLOWUP_BOOK_MORE;
	return earlier->retries < spec->retries && !end->is_last ? FOLLOWUP_RETRY : FOLLOWUP_DONE;
}

static void book_more(struct attempts *attempts, const struct attempt_end *end)
{
	const struct job_use *use = &end->use;
	unsigned times = ++attempts->shortages;

	if (!use->shortage) {
		/* The job gets only this one more run, so that must leave no doubt. */
		attempts->estimate.kind = ESTIMATE_ALONE;
		attempts->least_memory = UNKNOWN;
	} else if (use->had_neighbours) {
		attempts->estimate =
			packing_raise(&attempts->estimate, use->peak, times, use->neighbour_overran);
	} else {
		/* The job had its devices to itself, so they were too small. */
		attempts->least_memory = end->device_memory + 1;
		attempts->estimate = packing_raise(&attempts->estimate, attempts->least_memory, times, false);
	}
}

struct followup attempts_follow_up(const struct job_spec *spec, const struct attempts *earlier,
				   const struct attempt_end *end)
{
	enum followup_kind kind = kind_after(spec, earlier, end);
	struct followup next = { kind, .avoids_devices = kind == FOLLOWUP_RETRY, .attempts = *earlier };

	if (spec->request.is_auto)
		next.lessons = lessons_of(*earlier, end, kind);
	if (kind == FOLLOWUP_BOOK_MORE)
		book_more(&next.attempts, end);
	next.attempts.retries += kind == FOLLOWUP_RETRY;
	next.attempts.excuses += kind == FOLLOWUP_EXCUSED;
	next.attempts.peak_learnt = 0;
	return next;
}

struct estimate attempts_estimate(const struct attempts *attempts, const struct profiles *profiles)
{
	struct estimate estimate =
		attempts->shortages ? attempts->estimate : profiles_estimate(profiles, attempts->keys);

	/* A job that ran out of memory may be one of the outliers that an estimate leaves out. */
	if (attempts->shortages > 0)
		estimate.peak = MAX(estimate.peak, profiles_highest_peak(profiles, attempts->keys));
	estimate.ram = profiles_estimate_ram(profiles, attempts->keys);
	return estimate;
}

static const char *cause_of_shortage(const struct job_use *use)
{
	if (use->host.shortage == SHORTAGE_REPORTED)
		return "was killed by the kernel for lack of RAM";
	if (!use->shortage)
		return use->had_neighbours ? "failed beside others, perhaps for lack of GPU memory"
					   : "failed, perhaps for lack of GPU memory";
	if (!use->had_neighbours)
		return "ran out of GPU memory";
	return use->shortage == SHORTAGE_REPORTED ? "ran out of GPU memory beside others"
						  : "may have run out of GPU memory beside others";
}

static void describe_shortage(struct text *out, const struct attempt_end *end, uint64_t booking)
{
	text_printf(out, "%s, and ", cause_of_shortage(&end->use));
	if (end->is_last)
		text_add(out, "stays unfinished");
	else if (!end->use.had_neighbours)
		text_add(out, "will run again on a larger card");
	else if (booking >= MAX(end->most_memory, end->device_memory))
		text_add(out, "will run again alone");
	else
		text_printf(out, "will run again with at least %s", format_size(booking).text);
}

void followup_describe(struct text *out, enum followup_kind kind, const struct attempt_end *end,
		       const struct estimate *next)
{
	if (kind == FOLLOWUP_QUEUE_AGAIN) {
		text_add(out, "gave way to another request (--preemptible), and is queued again");
	} else if (kind == FOLLOWUP_EXCUSED) {
		text_add(out, end->is_last ? "was not at fault, and stays unfinished"
					   : "was not at fault, and is queued again");
	} else if (kind == FOLLOWUP_BOOK_MORE) {
		describe_shortage(out, end, packing_booking(next, NULL));
	} else if (status_failed(end->status)) {
		text_add(out, "failed (");
		use_describe_status(out, end->status, &end->use);
		text_add(out, kind == FOLLOWUP_RETRY ? "); it will be tried again" : ")");
	}
}
