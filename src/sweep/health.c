#include "sweep/health.h"

struct bitset health_note(struct health *health, struct track *track, const struct bitset *devices,
			  bool succeeded, bool will_retry)
{
	struct bitset elsewhere = track->all;
	struct bitset involved = track->all;
	struct bitset condemned = { 0 };

	bitset_subtract(&elsewhere, devices);
	bitset_unite(&involved, devices);
	FOR_EACH_BIT (i, &involved) {
		struct failure_record *device = &health->devices[i];

		device->pending -= bitset_has(&track->last, i);
		if (bitset_has(&elsewhere, i) && succeeded) {
			device->strikes++;
		} else if (bitset_has(&elsewhere, i)) {
			device->streak = 0;
		} else if (succeeded) {
			device->streak = device->strikes = 0;
		} else {
			device->streak += bitset_is_empty(&track->all);
			device->pending += will_retry;
		}
		bitset_remove(&health->resting, i);
		if (device->streak >= FAILURES_IN_A_ROW && device->pending > 0)
			bitset_add(&health->resting, i);
		if (device->strikes >= FAILURES_IN_A_ROW && !bitset_has(&health->set_aside, i))
			bitset_add(&condemned, i);
	}
	bitset_unite(&health->set_aside, &condemned);
	*track = (struct track){ .all = involved, .last = *devices };
	return condemned;
}

bool avoid_if_possible(struct bitset *candidates, const struct bitset *avoided, unsigned count)
{
	if (!bitset_intersects(candidates, avoided))
		return true;

	struct bitset rest = *candidates;

	bitset_subtract(&rest, avoided);
	if (bitset_count(&rest) < count)
		return false;
	*candidates = rest;
	return true;
}
