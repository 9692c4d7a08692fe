/* How long a device is withheld from the kubelet after a critical error. Pure. */
#pragma once

#include "base/clock.h"

/* All zeros for a device that has had no error. */
struct quarantine {
	nanos until;
	unsigned code;     /* of the error that began the quarantine */
	unsigned relapses; /* each one doubles the duration */
	bool needs_reset;  /* as its driver reports; the quarantine cannot expire while this is set */
};

void quarantine_note_error(struct quarantine *quarantine, unsigned code, nanos now, nanos duration);
/*
 * Records whether the device needs a reset. If it did and no longer does, it has been reset, and its earlier
 * errors are forgotten.
 */
void quarantine_note_condition(struct quarantine *quarantine, bool needs_reset);

static inline bool quarantine_holds(const struct quarantine *quarantine, nanos now)
{
	return quarantine->needs_reset || now < quarantine->until;
}
