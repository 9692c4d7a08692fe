/* How long a device stays off offer after a critical error. Pure. */
#pragma once

#include "base/clock.h"

/* Zeroed, it is that of a device with a clean record. */
struct quarantine {
	nanos until;
	unsigned code;     /* of the error that began it */
	unsigned relapses; /* each doubles the term */
	bool needs_reset;  /* by its driver's word, which outlasts any term */
};

void quarantine_note_error(struct quarantine *quarantine, unsigned code, nanos now, nanos duration);
/* A device that needed a reset and needs none now has had one, and its record is clean. */
void quarantine_note_condition(struct quarantine *quarantine, bool needs_reset);

static inline bool quarantine_holds(const struct quarantine *quarantine, nanos now)
{
	return quarantine->needs_reset || now < quarantine->until;
}
