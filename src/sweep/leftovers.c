#include "sweep/leftovers.h"

#include "base/log.h"
#include "base/process.h"
#include "base/quantity.h"
#include "base/screen.h"
#include "lease/private.h"
#include "policy/busy.h"

/* Most leave by themselves a moment after the command, and are not worth waking the driver for. */
#define FIRST_REVIEW (200 * MILLISECOND)
#define LONGEST_PERIOD (5 * SECOND)

static bool is_used_by(const struct device *device, const struct processes *processes, bool wholly_leased)
{
	for (size_t i = 0; i < device->process_count; i++)
		for (size_t j = 0; j < processes->count; j++)
			if (device->processes[i].pid == processes->items[j].pid)
				return true;
	/* A container hides processes, or their pids are the host's. Any use of a whole card is ours. */
	return wholly_leased && judge_outside_use(device, &(struct bitset){ 0 }, 0).busy;
}

static bool use_the_devices(const struct lease *lease, const struct processes *processes)
{
	SCOPED_INVENTORY reading = { 0 };

	if (inventory_discover(&reading, &lease->context->machine, 0, &(struct error){ 0 }) < 0)
		return true;
	FOR_EACH_BIT (i, &lease->devices) {
		const struct device *device =
			inventory_find(&reading, lease->context->inventory.devices[i].id);
		bool wholly_leased =
			!lease->record.memory && lease->record.share == WHOLE && !lease->request->ignore_busy;

		if (device && is_used_by(device, processes, wholly_leased))
			return true;
	}
	return false;
}

nanos leftovers_review(struct leftovers *leftovers, struct watch *watch)
{
	if (watch->job->ending != ENDING_NONE)
		return FOREVER;
	if (!leftovers->reviewed) {
		leftovers->reviewed = true;
		return deadline_after(FIRST_REVIEW);
	}

	SCOPED_PROCESSES processes = processes_descendants(getpid());
	SCOPED_TEXT names = { 0 };

	processes_describe(&names, &processes);
	leftovers->use_devices = use_the_devices(watch->lease, &processes);
	if (leftovers->use_devices) {
		leftovers->last_use = clock_now();
		if (!leftovers->logged)
			log_message(
				"task %u has ended, but what it left still uses its GPU, and is waited for: "
				"%s",
				leftovers->task, text_string(&names));
		leftovers->logged = true;
	} else if (clock_now() >= leftovers->last_use + leftovers->linger) {
		if (processes.count > 0)
			log_message("ending what task %u left behind %s ago, which does not use its GPU "
				    "(--linger): %s",
				    leftovers->task, format_duration(clock_now() - leftovers->last_use).text,
				    text_string(&names));
		watch_end_job(watch, ENDING_CLEANUP);
		return FOREVER;
	}
	return MAX(MIN(leftovers->last_use + leftovers->linger, deadline_after(LONGEST_PERIOD)),
		   deadline_after(FIRST_REVIEW));
}
