#include "kubelet/quarantine.h"

#define MOST_RELAPSES 6
#define RELAPSE_WINDOW DAY

void quarantine_note_error(struct quarantine *quarantine, unsigned code, nanos now, nanos duration)
{
	/* One fault raises many errors, so one during a quarantine restarts it and is not a relapse. */
	if (now >= quarantine->until) {
		bool is_relapse = quarantine->until > 0 && now - quarantine->until < RELAPSE_WINDOW;

		quarantine->relapses = is_relapse ? MIN(quarantine->relapses + 1, MOST_RELAPSES) : 0;
		quarantine->code = code;
	}
	quarantine->until = now + (MIN(duration, (FOREVER - now) >> MOST_RELAPSES) << quarantine->relapses);
}

void quarantine_note_condition(struct quarantine *quarantine, bool needs_reset)
{
	if (quarantine->needs_reset && !needs_reset)
		*quarantine = (struct quarantine){ 0 };
	quarantine->needs_reset = needs_reset;
}
