#include "policy/queue/reservations.h"

#include "policy/queue/lending.h"

static int by_start(const void *left, const void *right)
{
	const struct reservation *a = left;
	const struct reservation *b = right;

	return COMPARE(a->from, b->from) ?: COMPARE(a->made_at, b->made_at) ?: COMPARE(a->id, b->id);
}

/* As an editor does, with the variables of an earlier reservation. */
static bool works_without_job(const struct queue_device *device, uint32_t user)
{
	return device->barred == 0 && device->outside_owner == owner_of(user);
}

static bool has_only_jobs_of(const struct schedule *schedule, int c, uint32_t user)
{
	bool has_any = works_without_job(&schedule->devices[c], user);

	FOR_EACH_HOLDING (each, schedule) {
		if (holding_yields(each) || !bitset_has(each->request.candidates, c))
			continue;
		if (each->user != user)
			return false;
		has_any = true;
	}
	return has_any;
}

static bool is_free(const struct queue_device *device, nanos now)
{
	return device->free_by <= now && device->barred + device->outside == 0;
}

/* Whether the reservation and its owner's other cards would together pass the owner's limit. */
static bool is_beyond_limit(const struct schedule *schedule, const struct reservation *own)
{
	uint64_t amount = own->count * WHOLE;

	FOR_EACH_HOLDING (each, schedule)
		if (each->user == own->user && !each->request.is_preemptible)
			amount += holding_amount(schedule, each);
	return own->limit > 0 && amount > own->limit;
}

/* On real traces, wrong guesses in this time did the most harm, and a longer time gains little. */
static bool is_near(const struct reservation *reservation, nanos now)
{
	return reservation->from - now < (reservation->until - reservation->from) / 2;
}

/* What it costs to keep a card for a reservation. The fields are in their order of importance. */
struct cost {
	/* How much later, overlapping reservations with less choice need the card. */
	double demand;
	nanos delay; /* past the reservation's start */
	nanos waste; /* how long it idles before that; or, once that is near, how long it is still busy */
};

static double demand_on(const struct schedule *schedule, const struct reservation *own, int c)
{
	const struct reservation *end = schedule->reservations + schedule->reservation_count;
	double demand = 0;

	for (const struct reservation *later = own + 1; later < end && later->from < own->until; later++)
		if (bitset_has(later->candidates, c) &&
		    bitset_count(later->candidates) < bitset_count(own->candidates))
			demand = MAX(demand, (double)later->count / (double)bitset_count(later->candidates));
	return demand;
}

/* A card with its owner's job on it serves when no card is free, or when the owner may have no more. */
static struct cost cost_of(const struct schedule *schedule, const struct reservation *own, int c, nanos now)
{
	const struct queue_device *device = &schedule->devices[c];
	nanos free_by =
		device->barred + device->outside > 0 ? FOREVER : MAX(device->free_by, device->reserved_until);
	nanos start = MAX(own->from, now);
	struct cost cost = { demand_on(schedule, own, c), free_by - MIN(free_by, start),
			     is_near(own, now) ? free_by - now : start - MIN(free_by, start) };

	if (works_without_job(device, own->user) && has_only_jobs_of(schedule, c, own->user))
		return (struct cost){ cost.demand, .waste = -1 };
	if (own->from <= now && has_only_jobs_of(schedule, c, own->user))
		return (struct cost){ cost.demand, .waste = is_beyond_limit(schedule, own) ? -1 : 1 };
	return cost;
}

static bool is_less(struct cost a, struct cost b)
{
	return (COMPARE(a.demand, b.demand) ?: COMPARE(a.delay, b.delay) ?: COMPARE(a.waste, b.waste)) < 0;
}

static void keep_cards(struct schedule *schedule, struct reservation *own, nanos now)
{
	nanos start = own->expected_start = MAX(own->from, now);

	for (size_t count = bitset_count(&own->held); count < own->count; count++) {
		struct cost least = { 0 };
		int best = -1;

		FOR_EACH_BIT (c, own->candidates) {
			if (schedule->devices[c].reserved_until > own->from)
				continue;

			struct cost cost = cost_of(schedule, own, c, now);

			if (best < 0 || is_less(cost, least)) {
				best = c;
				least = cost;
			}
		}
		own->expected_start = best < 0 ? FOREVER : MAX(own->expected_start, start + least.delay);
		if (best < 0)
			return;
		bitset_add(&own->kept, best);
		schedule->devices[best].reserved_until = own->until;
	}
}

void reservations_plan(struct schedule *schedule, nanos now)
{
	SORT(schedule->reservations, schedule->reservation_count, by_start);
	FOR_EACH_RESERVATION (each, schedule) {
		each->kept = each->takes = (struct bitset){ 0 };
		FOR_EACH_BIT (c, &each->held) {
			schedule->devices[c].is_reserved = true;
			schedule->devices[c].reserved_until = each->until;
		}
		FOR_EACH_HOLDING (job, schedule)
			job->must_give_way |= !each->is_lent && holding_yields(job) &&
					      job->user != each->user &&
					      bitset_intersects(job->request.candidates, &each->held);
	}
	FOR_EACH_RESERVATION (each, schedule)
		keep_cards(schedule, each, now);
}

static bool may_use_held(const struct waiter *waiter, const struct reservation *reservation)
{
	return waiter->user == reservation->user ? !waiter->will_reserve
						 : waiter->request.is_preemptible && reservation->is_lent;
}

/* Once the reservation is near, only a time-out will do. Its owner's job cannot make it late. */
static bool ends_before(const struct waiter *waiter, nanos start, const struct reservation *reservation)
{
	struct demand request = waiter->request;

	if (is_near(reservation, start) && reservation->user != waiter->user)
		request.expected = FOREVER;
	return lending_end_of(&request, start) <= reservation->from;
}

struct bitset reservations_allow(const struct schedule *schedule, const struct waiter *waiter, nanos now)
{
	struct bitset allowed = *waiter->request.candidates;
	struct bitset barred = { 0 };
	struct bitset asked = { 0 };

	FOR_EACH_RESERVATION (each, schedule) {
		if (each->id == waiter->reservation && each->user == waiter->user)
			asked = each->held;
		if (!may_use_held(waiter, each))
			bitset_unite(&barred, &each->held);
		if (waiter->request.is_preemptible || waiter->arrived_at < each->made_at ||
		    ends_before(waiter, now, each))
			continue;
		/* A card that idles for an earlier waiter is that waiter's to lend. */
		FOR_EACH_BIT (c, &each->kept)
			if (schedule->devices[c].promised - schedule->devices[c].starting < WHOLE)
				bitset_add(&barred, c);
	}
	barred = queue_with_overlaps(schedule->devices, &barred);
	if (waiter->reservation)
		bitset_intersect(&allowed, &asked);
	bitset_subtract(&allowed, &barred);
	return allowed;
}

/* The end of the reservations on a card that leave no gap for the waiter; or FOREVER if it has none. */
static nanos next_gap(const struct schedule *schedule, int c, const struct waiter *waiter)
{
	nanos gap = FOREVER;

	FOR_EACH_RESERVATION (each, schedule)
		if ((bitset_has(&each->held, c) || bitset_has(&each->kept, c)) &&
		    (gap == FOREVER || !ends_before(waiter, gap, each)))
			gap = each->until;
	return gap;
}

nanos reservations_guess_start(const struct schedule *schedule, const struct waiter *waiter,
			       const struct bitset *asked, const unsigned *wanted, nanos now)
{
	const struct demand *request = &waiter->request;
	SCOPED_MEMORY nanos *times = calloc(schedule->device_count, sizeof *times);
	size_t count = 0;

	if (!times)
		return FOREVER;
	FOR_EACH_BIT (c, asked) {
		const struct queue_device *device = &schedule->devices[c];
		nanos allowed_at = bitset_has(request->candidates, c) ? now : next_gap(schedule, c, waiter);

		if (wanted[c] == 0 && device->barred + device->outside == 0)
			times[count++] = MAX(allowed_at, lending_room_by(schedule, c, request, now));
	}
	SORT(times, count, compare_nanos);
	return request->count > 0 && count >= request->count ? times[request->count - 1] : FOREVER;
}

void reservations_take(struct schedule *schedule, const struct bitset *wanted, nanos now)
{
	FOR_EACH_RESERVATION (each, schedule)
		FOR_EACH_BIT (c, &each->kept)
			if (each->from <= now && !bitset_has(wanted, c) &&
			    (is_free(&schedule->devices[c], now) ||
			     has_only_jobs_of(schedule, c, each->user)))
				bitset_add(&each->takes, c);
}
