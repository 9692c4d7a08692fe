/* A job that holds devices and does nothing with them: telling its owner, and --idle-timeout. */
#include "base/log.h"
#include "job/keeper/keeper.h"
#include "lease/inside.h"

/* The warning comes with this part of the time left. */
#define WARNING_PART 4
/* A job may load its devices one after another, so it is given this long to reach them all. */
#define UNUSED_WARNING_TIME (5 * MINUTE)

static void tell_of_unused_devices(struct keeper *keeper, const struct usage *usage)
{
	size_t held = bitset_count(lease_devices(keeper->lease));
	size_t unused = __builtin_popcountll(usage->unused_devices);

	if (keeper->warned_of_unused || usage->unused_time < UNUSED_WARNING_TIME || unused == 0 ||
	    unused >= held)
		return;
	keeper->warned_of_unused = true;
	log_message(
		"%s has worked for %s on only %zu of its %zu devices; if it needs no more, ask for -g %zu",
		keeper_title(keeper).text, format_duration(UNUSED_WARNING_TIME).text, held - unused, held,
		held - unused);
}

void keeper_check_idleness(struct keeper *keeper, const struct usage *usage)
{
	nanos limit = job_spec_idle_timeout(keeper->spec, &keeper->context->rules);
	nanos now = clock_now();
	nanos told = usage_idle_time(usage, now);

	tell_of_unused_devices(keeper, usage);
	if (told <= 0 || keeper->active_at == 0) {
		keeper->active_at = now;
		keeper->warned_of_idleness_at = 0;
	}

	nanos idle = MIN(told, now - keeper->active_at);

	if (limit == FOREVER || keeper->joined.must_leave)
		return;
	if (idle < limit - limit / WARNING_PART) {
		keeper->warned_of_idleness_at = 0;
	} else if (keeper->warned_of_idleness_at == 0) {
		keeper->warned_of_idleness_at = now;
		log_message("%s has left its devices idle for %s, and will be ended in %s unless it uses "
			    "them (--idle-timeout)",
			    keeper_title(keeper).text, format_duration(idle).text,
			    format_duration(limit / WARNING_PART).text);
	} else if (idle >= limit && now >= keeper->warned_of_idleness_at + limit / WARNING_PART) {
		SCOPED_INVENTORY reading = { 0 };
		struct usage_sample sample = keeper_sample(keeper, &reading);

		keeper->joined.must_leave = sample_shows_no_work(&sample);
		if (!keeper->joined.must_leave)
			keeper->active_at = now;
		else
			keeper_end_job(keeper, keeper->job->exited ? ENDING_CLEANUP : ENDING_IDLE);
	}
	lease_note_idle_deadline(keeper->lease, keeper->warned_of_idleness_at
							? keeper->warned_of_idleness_at + limit / WARNING_PART
							: 0);
}
