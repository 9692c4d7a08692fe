#include "policy/schedule.h"

#include <limits.h>

#define FRONT_PERIOD (250 * MILLISECOND)
#define LONGEST_PERIOD (10 * MINUTE)
#define SHORTEST_HOLD_BACK (5 * SECOND)

/* Memory for one pass, with an entry for each device. */
struct scratch {
	struct queue_device *unpromised; /* the devices as they are before any waiter counts on them */
	struct queue_device *devices;
	uint64_t *held;
	unsigned *wanted;
};

static void scratch_free(struct scratch *scratch)
{
	free(scratch->unpromised);
	free(scratch->devices);
	free(scratch->held);
	free(scratch->wanted);
}

int waiter_compare(const struct waiter *a, const struct waiter *b)
{
	return COMPARE(a->turn, b->turn) ?: COMPARE(a->arrived_at, b->arrived_at) ?: COMPARE(a->id, b->id);
}

static int by_turn(const void *a, const void *b)
{
	return waiter_compare(a, b);
}

static bool is_asleep(const struct waiter *waiter, nanos now)
{
	return waiter->due_at < now - CLAIM_TIME;
}

static uint64_t share_of(const struct holding *holding, const struct queue_device *device)
{
	return MIN(queue_share(device, &holding->request), WHOLE);
}

/*
 * A program that holds a lease and asks for another may pass the waiters that need the first, or neither
 * would ever start. Returns the time up to which the program's leases give it that right over `ahead`.
 *
 * Only leases asked for before `ahead` count, since a program whose leases overlap would otherwise starve
 * it. But a program may really keep a later lease until it has the next. So all count once the request has
 * waited as long as `ahead` had before it. That time doubles with each pass, and soon outlasts any lease.
 */
static nanos passing_right(const struct waiter *own, const struct waiter *ahead, nanos now)
{
	/* Differences are unsigned, because the times come from a file that anyone can write. */
	uint64_t lead =
		own->arrived_at > ahead->arrived_at ? (uint64_t)own->arrived_at - ahead->arrived_at : 0;
	uint64_t waited = now > own->arrived_at ? (uint64_t)now - own->arrived_at : 0;

	return waited >= MAX(lead, SHORTEST_HOLD_BACK) ? FOREVER : ahead->arrived_at;
}

static void add_up_held(uint64_t *held, const struct schedule *schedule, uint64_t program, nanos asked_by)
{
	memset(held, 0, schedule->device_count * sizeof *held);
	for (size_t i = 0; i < schedule->holding_count; i++) {
		const struct holding *holding = &schedule->holdings[i];

		if (holding->program == program && holding->arrived_at <= asked_by)
			FOR_EACH_BIT (c, holding->request.candidates)
				held[c] += share_of(holding, &schedule->devices[c]);
	}
}

/* Judges the waiter as if those that it may pass were not in the queue. */
static void judge_passing(struct judgement *judgement, const struct schedule *schedule,
			  struct scratch *scratch, const struct waiter *own, nanos now)
{
	memcpy(scratch->devices, scratch->unpromised, schedule->device_count * sizeof *scratch->devices);
	for (const struct waiter *ahead = schedule->waiters; ahead < own; ahead++) {
		if (is_asleep(ahead, now))
			continue;
		add_up_held(scratch->held, schedule, own->program, passing_right(own, ahead, now));
		if (queue_needs(scratch->devices, &ahead->request, scratch->held))
			continue;
		queue_judge(judgement, scratch->devices, &ahead->request);
		/* A waiter that only the passed ones hold up cannot start before that lease ends either. */
		if (judgement->verdict != VERDICT_GO || ahead->verdict == VERDICT_GO)
			queue_promise(scratch->devices, &ahead->request, &judgement->counts_on);
	}
	queue_judge(judgement, scratch->devices, &own->request);
}

static bool fits_unpromised(const struct scratch *scratch, const struct waiter *waiter)
{
	struct judgement judgement;

	queue_judge(&judgement, scratch->unpromised, &waiter->request);
	return judgement.verdict == VERDICT_GO;
}

static bool has_room(const struct queue_device *devices, const struct bitset *set)
{
	FOR_EACH_BIT (c, set)
		if (queue_room(&devices[c]) > 0 || (devices[c].packed.takes_more && devices[c].promised == 0))
			return true;
	return false;
}

static unsigned least_wanted(const unsigned *wanted, const struct bitset *candidates)
{
	unsigned least = USHRT_MAX;

	FOR_EACH_BIT (c, candidates)
		least = MIN(least, wanted[c]);
	return least;
}

static bool asks_the_same(const struct queue_waiter *a, const struct queue_waiter *b)
{
	return a->count == b->count && a->share == b->share && a->memory == b->memory &&
	       a->ignore_busy == b->ignore_busy && a->packing_owner == b->packing_owner &&
	       a->guess == b->guess && bitset_equals(a->candidates, b->candidates);
}

static void keep_for(struct schedule *schedule, struct scratch *scratch, const struct waiter *waiter,
		     const struct judgement *judgement)
{
	FOR_EACH_BIT (c, &judgement->counts_on)
		if (bitset_has(&judgement->free, c) && schedule->idle_for[c] < 0)
			schedule->idle_for[c] = waiter->slot;
	queue_promise(schedule->devices, &waiter->request, &judgement->counts_on);
	FOR_EACH_BIT (c, waiter->request.candidates)
		scratch->wanted[c] += judgement->verdict != VERDICT_GO;
}

static void judge_in_order(struct schedule *schedule, struct scratch *scratch, int asking, nanos now)
{
	const struct waiter *shut_out = NULL; /* the latest to be judged, if none of its devices had room */
	bool passing_could_help = true;
	struct judgement judgement;

	for (size_t i = 0; i < schedule->waiter_count; i++) {
		struct waiter *waiter = &schedule->waiters[i];
		bool asleep = waiter->slot != asking && is_asleep(waiter, now);

		/* Most of a long queue is one request over and over, and so is the answer. */
		if (!shut_out || !asks_the_same(&waiter->request, &shut_out->request)) {
			queue_judge(&judgement, schedule->devices, &waiter->request);
			shut_out = has_room(schedule->devices, waiter->request.candidates) ? NULL : waiter;
			passing_could_help = true;
		}
		if (waiter->program != NO_PROGRAM && judgement.verdict == VERDICT_WAIT &&
		    passing_could_help && (passing_could_help = fits_unpromised(scratch, waiter))) {
			judge_passing(&judgement, schedule, scratch, waiter, now);
			shut_out = NULL;
		}
		waiter->verdict = asleep ? VERDICT_ASLEEP : judgement.verdict;
		waiter->depth = least_wanted(scratch->wanted, waiter->request.candidates);
		waiter->affects_rest =
			!asleep && (waiter->depth == 0 || has_room(schedule->devices, &judgement.counts_on));
		if (waiter->slot == asking)
			schedule->free = judgement.free;
		if (!asleep)
			keep_for(schedule, scratch, waiter, &judgement);
	}
}

bool schedule_judge(struct schedule *schedule, int asking, nanos now)
{
	size_t count = schedule->device_count;
	SCOPED(scratch_free)
	struct scratch scratch = { .unpromised = calloc(count + 1, sizeof *scratch.unpromised),
				   .devices = calloc(count + 1, sizeof *scratch.devices),
				   .held = calloc(count + 1, sizeof *scratch.held),
				   .wanted = calloc(count + 1, sizeof *scratch.wanted) };

	schedule->idle_for = calloc(count + 1, sizeof *schedule->idle_for);
	if (!scratch.unpromised || !scratch.devices || !scratch.held || !scratch.wanted ||
	    !schedule->idle_for)
		return false;
	for (size_t i = 0; i < schedule->holding_count; i++)
		FOR_EACH_BIT (c, schedule->holdings[i].request.candidates)
			schedule->devices[c].booked +=
				share_of(&schedule->holdings[i], &schedule->devices[c]);
	for (size_t c = 0; c < count; c++) {
		scratch.unpromised[c] = schedule->devices[c];
		schedule->idle_for[c] = -1;
	}
	SORT(schedule->waiters, schedule->waiter_count, by_turn);
	judge_in_order(schedule, &scratch, asking, now);
	return true;
}

void schedule_free(struct schedule *schedule)
{
	free(schedule->devices);
	free(schedule->holdings);
	free(schedule->waiters);
	free(schedule->idle_for);
	*schedule = (struct schedule){ 0 };
}

const struct waiter *schedule_find(const struct schedule *schedule, int slot)
{
	for (size_t i = 0; i < schedule->waiter_count; i++)
		if (schedule->waiters[i].slot == slot)
			return &schedule->waiters[i];
	return NULL;
}

nanos schedule_look_period(unsigned depth)
{
	return MIN(FRONT_PERIOD * (depth + 1) * (depth + 1), LONGEST_PERIOD);
}

bool schedule_is_overdue(nanos last_pass, nanos now)
{
	return last_pass > now || last_pass < now - FRONT_PERIOD - CLAIM_TIME;
}

/* When the front has fallen asleep, many behind it may have too. Having all look at once shows which. */
nanos schedule_longest_period(const struct schedule *schedule, nanos last_pass, nanos now)
{
	for (size_t i = 0; i < schedule->waiter_count; i++)
		if (schedule->waiters[i].verdict == VERDICT_ASLEEP && schedule_is_overdue(last_pass, now))
			return FRONT_PERIOD;
	return FOREVER;
}

nanos schedule_earlier_look(const struct waiter *waiter, nanos longest_period, nanos now)
{
	nanos period =
		waiter->verdict == VERDICT_GO ? 0 : MIN(schedule_look_period(waiter->depth), longest_period);

	return waiter->is_reading || waiter->due_at <= now + 2 * period ? FOREVER : period;
}
