#include "policy/lending.h"

#include "policy/request.h"

static uint64_t share_of(const struct holding *holding, const struct queue_device *device)
{
	return MIN(queue_share(device, &holding->request), WHOLE);
}

/* The times come from a file that anyone can write. */
static nanos end_of(nanos start, nanos duration)
{
	nanos end;

	return duration <= 0 || __builtin_add_overflow(start, duration, &end) ? FOREVER : end;
}

void lending_book(struct schedule *schedule, nanos now)
{
	for (struct queue_device *device = schedule->devices;
	     device < schedule->devices + schedule->device_count; device++) {
		device->free_by = now;
		device->needed_at = device->yielding_since = FOREVER;
	}
	for (struct holding *holding = schedule->holdings;
	     holding < schedule->holdings + schedule->holding_count; holding++) {
		nanos end = end_of(holding->started_at, holding->request.duration);

		holding->must_give_way = false;
		FOR_EACH_BIT (c, holding->request.candidates) {
			struct queue_device *device = &schedule->devices[c];

			device->booked += share_of(holding, device);
			device->packed.jobs += holding->request.packing_owner != 0;
			if (holding->request.is_preemptible) {
				device->yielding += share_of(holding, device);
				device->yielding_since =
					MIN(device->yielding_since,
					    holding->is_leaving ? FOREVER : holding->started_at);
			} else {
				/* A job that has outlasted its time-out has lost its keeper, and may stay for
				 * any time. */
				device->free_by =
					MAX(device->free_by, end < now - CLAIM_TIME ? FOREVER : end);
			}
		}
	}
}

nanos lending_note(struct schedule *schedule, const struct queue_waiter *waiter,
		   const struct judgement *judgement, nanos now)
{
	nanos start = now;

	FOR_EACH_BIT (c, &judgement->counts_on)
		if (!bitset_has(&judgement->free, c))
			start = MAX(start, schedule->devices[c].free_by);
	FOR_EACH_BIT (c, &judgement->counts_on) {
		struct queue_device *device = &schedule->devices[c];

		if (judgement->verdict == VERDICT_GO)
			device->starting += queue_share(device, waiter);
		else
			device->needed_at = MIN(device->needed_at, start == FOREVER ? 0 : start);
		if (!waiter->is_preemptible)
			device->free_by = MAX(device->free_by, end_of(start, waiter->duration));
	}
	return start;
}

/* One that is leaving already goes before any other. */
static bool gives_way_before(const struct holding *a, const struct holding *b)
{
	return (COMPARE(a->is_leaving, b->is_leaving) ?: COMPARE(a->started_at, b->started_at)) > 0;
}

static void displace_on(struct schedule *schedule, size_t c, int64_t lacking)
{
	struct holding *end = schedule->holdings + schedule->holding_count;

	for (struct holding *each = schedule->holdings; each < end; each++)
		if (each->must_give_way && bitset_has(each->request.candidates, c))
			lacking -= (int64_t)share_of(each, &schedule->devices[c]);
	while (lacking > 0) {
		struct holding *next = NULL;

		for (struct holding *each = schedule->holdings; each < end; each++)
			if (each->request.is_preemptible && !each->must_give_way &&
			    bitset_has(each->request.candidates, c) &&
			    (!next || gives_way_before(each, next)))
				next = each;
		if (!next)
			return;
		next->must_give_way = true;
		lacking -= (int64_t)share_of(next, &schedule->devices[c]);
		/* Its other devices come free too, so the next waiter is to look there first. */
		FOR_EACH_BIT (other, next->request.candidates)
			if (share_of(next, &schedule->devices[other]) == schedule->devices[other].yielding)
				schedule->devices[other].yielding_since = FOREVER;
	}
}

void lending_displace(struct schedule *schedule, const struct queue_waiter *waiter,
		      const struct bitset *devices)
{
	FOR_EACH_BIT (c, devices)
		displace_on(schedule, c,
			    (int64_t)schedule->devices[c].yielding -
				    queue_room_to_spare(&schedule->devices[c], waiter));
}
