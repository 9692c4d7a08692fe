#include "policy/queue/schedule.h"

#include <limits.h>

#include "policy/queue/lending.h"
#include "policy/queue/order.h"
#include "policy/queue/passing.h"
#include "policy/queue/rebalance.h"
#include "policy/queue/reservations.h"

static bool has_idle_slot(const struct queue_device *device)
{
	return device->slice.is_placement && (device->slice.slots & ~device->slice.taken);
}

static bool has_room(const struct queue_device *devices, const struct bitset *set)
{
	FOR_EACH_BIT (c, set)
		if (queue_room(&devices[c]) > 0 || has_idle_slot(&devices[c]) ||
		    (devices[c].packed.takes_more && devices[c].promised == 0))
			return true;
	return false;
}

/* Whether one more waiter's promise could change the verdict on the next like it. */
static bool is_worth_judging(const struct queue_device *devices, const struct demand *request)
{
	FOR_EACH_BIT (c, request->candidates)
		if (devices[c].booked - devices[c].yielding < devices[c].capacity)
			return true;
	FOR_EACH_DRAW(draw, request)
	return true;
	return has_room(devices, request->candidates);
}

static unsigned least_wanted(const unsigned *wanted, const struct bitset *candidates)
{
	unsigned least = USHRT_MAX;

	FOR_EACH_BIT (c, candidates)
		least = MIN(least, wanted[c]);
	return least;
}

static bool asks_the_same(const struct demand *a, const struct demand *b)
{
	return a->count == b->count && a->share == b->share && a->memory == b->memory &&
	       a->ignore_busy == b->ignore_busy && a->packing_owner == b->packing_owner &&
	       a->guess == b->guess && a->is_preemptible == b->is_preemptible &&
	       memcmp(a->pools, b->pools, sizeof a->pools) == 0 &&
	       bitset_equals(a->candidates, b->candidates);
}

/* The state of one pass. */
struct pass {
	struct schedule *schedule;
	struct order order;
	struct passing passing;
	nanos now;

	struct queue_device *copy; /* room for a copy of the devices */
	struct holding **jobs;     /* room for lending_displace */
	uint64_t *held;            /* room for lending_is_over */
	unsigned *wanted;          /* for each device, how many of the waiters so far wait for it */

	struct bitset counted_on; /* by the waiters so far, apart from preemptible ones */
	bool any_yielding;
	struct judgement judgement; /* the latest */
	/* The latest request to be judged, if others like it will get the same answer. */
	const struct demand *shut_out;
	bool may_pass;   /* false once passing is known not to help that request */
	bool has_passed; /* the latest judgement came from passing_judge */
};

static struct queue_device *copy_devices(struct pass *pass)
{
	return memcpy(pass->copy, pass->schedule->devices, pass->schedule->device_count * sizeof *pass->copy);
}

/* A share that must wait counts on the first card to have room, which need not be the first to empty. */
static void judge_by_room(struct pass *pass, const struct demand *request)
{
	struct queue_device *devices = NULL;

	FOR_EACH_BIT (c, request->candidates) {
		nanos room_by = lending_room_by(pass->schedule, c, request, pass->now);

		if (room_by < pass->schedule->devices[c].free_by) {
			devices = devices ?: copy_devices(pass);
			devices[c].free_by = room_by;
		}
	}
	queue_judge(&pass->judgement, devices ?: pass->schedule->devices, request);
}

/* Returns whether the request could start now if preemptible jobs gave way. Its verdict is then to wait. */
static bool judge_request(struct pass *pass, struct demand *request, bool may_displace)
{
	pass->shut_out = NULL;
	pass->has_passed = false;
	judge_by_room(pass, request);
	if (pass->judgement.verdict != VERDICT_WAIT || !pass->any_yielding || !may_displace ||
	    request->is_preemptible)
		return false;
	request->displaces = true;
	judge_by_room(pass, request);
	return pass->judgement.verdict == VERDICT_GO;
}

/*
 * Whether the card counts among the user's holdings already. With only preemptible jobs on it, it does not.
 */
static bool is_packed_by(const struct queue_device *device, const struct demand *request)
{
	return request->packing_owner && device->packed.owner == request->packing_owner &&
	       device->packed.jobs > 0;
}

/* What the request would add to its user's holdings. */
static uint64_t amount_of(const struct pass *pass, const struct demand *request)
{
	uint64_t amount = 0;

	FOR_EACH_BIT (c, &pass->judgement.counts_on) {
		const struct queue_device *device = &pass->schedule->devices[c];

		if (!is_packed_by(device, request))
			amount += amount_on(device, request);
	}
	return amount;
}

static bool is_over_limit(const struct pass *pass, const struct user_standing *standing,
			  const struct waiter *waiter)
{
	uint64_t amount = amount_of(pass, &waiter->request);

	return waiter->limit > 0 && amount > 0 && standing->claims + amount > waiter->limit;
}

/*
 * Near its user's limit, a job of `-m auto` can still join the cards that the user has, and a size may still
 * be a small enough part of a larger card.
 */
static void judge_within_limit(struct pass *pass, struct demand request, uint64_t allowance)
{
	struct bitset within = { 0 };

	FOR_EACH_BIT (c, request.candidates) {
		const struct queue_device *device = &pass->schedule->devices[c];

		if (request.packing_owner ? is_packed_by(device, &request)
					  : request.count * amount_on(device, &request) <= allowance)
			bitset_add(&within, c);
	}
	request.candidates = &within;
	request.displaces = false;
	pass->shut_out = NULL;
	if (bitset_count(&within) >= request.count)
		queue_judge(&pass->judgement, pass->schedule->devices, &request);
}

/* Takes out the pools that have room for the request, since it does not wait for those. */
static struct bitset without_ample_pools(const struct pass *pass, const struct demand *request,
					 struct bitset set)
{
	FOR_EACH_DRAW(draw, request)
	if (!(pass->judgement.lacks & 1U << (draw - request->pools)))
		bitset_remove(&set, draw->device);
	return set;
}

static void note_wanted(struct pass *pass, const struct demand *request)
{
	struct bitset wanted =
		without_ample_pools(pass, request, queue_wanted_by(pass->schedule->devices, request));

	FOR_EACH_BIT (c, &wanted)
		pass->wanted[c]++;
}

static unsigned depth_of(const struct pass *pass, const struct demand *request,
			 const struct bitset *candidates)
{
	unsigned depth = request->count > 0 ? least_wanted(pass->wanted, candidates) : 0;

	FOR_EACH_DRAW(draw, request)
	if (pass->judgement.lacks & 1U << (draw - request->pools))
		depth = MAX(depth, pass->wanted[draw->device]);
	return depth;
}

/* Returns when the request is guessed to start. */
static nanos promise(struct pass *pass, const struct demand *request)
{
	const struct judgement *judgement = &pass->judgement;
	nanos start = lending_note(pass->schedule, request, judgement, pass->now);

	queue_promise(pass->schedule->devices, request, &judgement->counts_on);
	if (!request->is_preemptible)
		bitset_unite(&pass->counted_on, &judgement->counts_on);
	if (judgement->verdict != VERDICT_GO)
		note_wanted(pass, request);
	return start;
}

/*
 * A sweep has one request in the queue at a time. Its next one is judged before it is made, or other users
 * would get every device that comes free in between.
 */
static void judge_next_sweep_request(struct pass *pass, struct user_standing *standing)
{
	struct demand request = standing->next_sweep_request;
	struct bitset allowed = reservations_allow(
		pass->schedule, &(struct waiter){ request, .user = standing->user, .arrived_at = pass->now },
		pass->now);

	request.candidates = &allowed;
	request.user_holds = standing->holds;
	request.ends_by = lending_end_of(&request, pass->now);
	request.displaces = false;
	judge_request(pass, &request, true);
	standing->claims += amount_of(pass, &request);
	if (standing->limit == 0 || standing->claims <= standing->limit)
		promise(pass, &request);
	if (pass->judgement.verdict != VERDICT_GO ||
	    (standing->limit > 0 && standing->claims >= standing->limit))
		standing->next_sweep_request.count = 0;
}

static void try_passing(struct pass *pass, struct waiter *waiter)
{
	pass->may_pass = pass->may_pass && passing_could_help(&pass->passing, waiter);
	if (!pass->may_pass)
		return;
	passing_judge(&pass->judgement, pass->schedule, &pass->passing, waiter, pass->now);
	pass->has_passed = true;
	pass->shut_out = NULL;
	waiter->displaces = waiter->request.displaces && pass->judgement.verdict == VERDICT_GO;
}

/*
 * Limits the waiter to the cards that reservations allow it. If it can start now on its user's own reserved
 * cards, it is limited to those.
 */
static void heed_reservations(struct pass *pass, struct waiter *waiter)
{
	struct bitset *allowed = &pass->schedule->allowed[waiter - pass->schedule->waiters];
	struct bitset reserved = { 0 };
	struct demand request = waiter->request;

	*allowed = reservations_allow(pass->schedule, waiter, pass->now);
	waiter->request.candidates = allowed;
	FOR_EACH_BIT (c, allowed)
		if (pass->schedule->devices[c].is_reserved && !request.is_preemptible)
			bitset_add(&reserved, c);
	request.candidates = &reserved;
	if (!bitset_is_empty(&reserved) && (judge_request(pass, &request, !waiter->may_not_displace) ||
					    pass->judgement.verdict == VERDICT_GO))
		*allowed = reserved;
}

static void find_verdict(struct pass *pass, const struct user_standing *standing, struct waiter *waiter)
{
	struct demand *request = &waiter->request;

	request->user_holds = standing->holds;
	request->ends_by = lending_end_of(request, pass->now);
	request->lends_nothing = lending_is_over(pass->schedule, waiter, pass->held, pass->now);
	request->displaces = waiter->displaces = false;
	if (pass->schedule->reservation_count > 0)
		heed_reservations(pass, waiter);
	/* Most of a long queue is one request over and over, and so is the answer. */
	if (!pass->shut_out || !asks_the_same(request, pass->shut_out)) {
		waiter->displaces = judge_request(pass, request, !waiter->may_not_displace);
		pass->shut_out = pass->schedule->wants_every_start || waiter->may_not_displace ||
						 is_worth_judging(pass->schedule->devices, request)
					 ? NULL
					 : request;
		pass->may_pass = true;
	}
	if (waiter->program != NO_PROGRAM && pass->judgement.verdict == VERDICT_WAIT)
		try_passing(pass, waiter);
	if ((request->packing_owner || request->memory) && is_over_limit(pass, standing, waiter)) {
		judge_within_limit(pass, *request, waiter->limit - MIN(standing->claims, waiter->limit));
		waiter->displaces = false;
	}
	waiter->verdict = waiter->displaces ? VERDICT_WAIT : pass->judgement.verdict;
	if (is_over_limit(pass, standing, waiter))
		waiter->verdict = VERDICT_LIMITED;
}

static bool is_any_starting(const struct queue_device *devices, const struct demand *request)
{
	FOR_EACH_DRAW(draw, request)
	if (devices[draw->device].starting > 0)
		return true;
	FOR_EACH_BIT (c, request->candidates)
		if (devices[c].starting > 0)
			return true;
	return false;
}

static int64_t taken_since(const struct schedule *schedule, int c, nanos kept_since)
{
	uint64_t sum = 0;

	FOR_EACH_HOLDING (each, schedule)
		if (kept_since && each->started_at >= kept_since && bitset_has(each->request.candidates, c))
			sum += holding_share(each, &schedule->devices[c]);
	return (int64_t)sum;
}

/*
 * No device idles for a request that lacks cores: those are kept for it, and it gets the next device after
 * them. Those taken since it began to keep room count as its own, or it would wait for cores and for devices
 * by turns. Any job can take RAM without asking, so the first that lacks RAM does keep its devices.
 */
static void release_free_devices(struct pass *pass, const struct waiter *waiter)
{
	const struct demand *request = &waiter->request;

	FOR_EACH_DRAW(draw, request)
	{
		const struct queue_device *pool = &pass->schedule->devices[draw->device];
		bool is_cores = pool->pool == POOL_CPUS || pool->pool == POOL_CPUSET;

		if ((pass->judgement.lacks & 1U << pool->pool) &&
		    (is_cores || pool->promised > pool->starting) &&
		    queue_room(pool) + taken_since(pass->schedule, draw->device, waiter->kept_since) <
			    (int64_t)(draw->amount + pool->host_use))
			bitset_subtract(&pass->judgement.counts_on, &pass->judgement.free);
	}
}

static void keep_for(struct pass *pass, struct waiter *waiter)
{
	const struct judgement *judgement = &pass->judgement;
	struct schedule *schedule = pass->schedule;

	if (waiter->displaces)
		lending_displace(schedule, pass->has_passed ? pass->passing.devices : copy_devices(pass),
				 pass->jobs, &waiter->request, &pass->judgement);

	struct bitset awaited = without_ample_pools(pass, &waiter->request, judgement->counts_on);

	/* Keeping room moves it to the front, so it waits until those ahead that can start have done so. */
	waiter->keeps_room = waiter->verdict == VERDICT_WAIT && waiter->depth == 0 &&
			     !is_any_starting(schedule->devices, &waiter->request) &&
			     (waiter->displaces || has_room(schedule->devices, &awaited) ||
			      bitset_intersects(&judgement->counts_on, &judgement->free));
	if (!waiter->displaces)
		release_free_devices(pass, waiter);
	FOR_EACH_BIT (c, &judgement->counts_on) {
		waiter->borrows |= waiter->verdict == VERDICT_GO &&
				   schedule->devices[c].promised > schedule->devices[c].starting;
		if (bitset_has(&judgement->free, c) && schedule->idle_for[c] < 0)
			schedule->idle_for[c] = waiter->row;
	}
	waiter->expected_start = promise(pass, &waiter->request);
	/* Until then, a borrower may outlast its guess. A waiter ahead may take any device, for any time. */
	if (waiter->request.lends_nothing && waiter == schedule->waiters && !waiter->may_not_displace)
		waiter->latest_start = lending_latest_start(schedule, &judgement->counts_on, pass->now);
}

/* Reserved devices are promised to nobody, so this can be told only to the first who waits for them. */
static nanos guess_with_reserved_devices(const struct pass *pass, const struct waiter *waiter,
					 const struct bitset *asked)
{
	bool waits_for_devices = (waiter->is_barred || waiter->verdict == VERDICT_WAIT) && !waiter->lacks;

	if (!waits_for_devices || waiter->depth > 0 || waiter->reservation ||
	    bitset_equals(waiter->request.candidates, asked))
		return FOREVER;
	return reservations_guess_start(pass->schedule, waiter, asked, pass->wanted, pass->now);
}

static void judge_waiter(struct pass *pass, struct user_standing *standing, struct waiter *waiter,
			 bool is_asking)
{
	const struct demand *request = &waiter->request;
	const struct demand asked = *request; /* before reservations narrow it */

	find_verdict(pass, standing, waiter);
	if (!is_asking && waiter_is_asleep(waiter, pass->now))
		waiter->verdict = VERDICT_ASLEEP;
	waiter->lacks = pass->judgement.lacks;
	waiter->is_barred =
		waiter->verdict == VERDICT_BLOCKED && !bitset_equals(request->candidates, asked.candidates);
	waiter->depth = depth_of(pass, request, waiter->is_barred ? asked.candidates : request->candidates);
	waiter->affects_rest = waiter->verdict != VERDICT_ASLEEP &&
			       (waiter->depth == 0 || waiter->displaces ||
				has_room(pass->schedule->devices, &pass->judgement.counts_on));
	waiter->keeps_room = waiter->borrows = false;
	waiter->expected_start = waiter->latest_start = FOREVER;
	if (is_asking)
		pass->schedule->free = pass->judgement.free;
	if (waiter->verdict == VERDICT_ASLEEP)
		return;
	if (waiter->verdict == VERDICT_WAIT && !waiter->displaces && !request->is_preemptible &&
	    request->count == 1 && standing->claims == standing->holds)
		standing->unserved = waiter;
	/* A request that is over the limit counts too, so that its user's smaller ones do not starve it. */
	standing->claims += amount_of(pass, request);
	standing->host_claims += request->host_amount;
	if (waiter->has_more && waiter->verdict == VERDICT_GO && !request->is_preemptible) {
		standing->next_sweep_request = *request;
		standing->limit = waiter->limit;
	}

	nanos start_after_reservations = guess_with_reserved_devices(pass, waiter, asked.candidates);

	/* Nothing idles for a preemptible request, but those behind it need not look as often. */
	if (waiter->verdict == VERDICT_GO || (waiter->verdict == VERDICT_WAIT && !request->is_preemptible))
		keep_for(pass, waiter);
	else
		note_wanted(pass, waiter->is_barred ? &asked : request);
	waiter->expected_start = MIN(waiter->expected_start, start_after_reservations);
}

static void note_largest_holders(struct pass *pass)
{
	const struct schedule *schedule = pass->schedule;

	FOR_EACH_HOLDING (each, schedule) {
		uint64_t holds = order_find_user(&pass->order, each->user)->holds;

		pass->any_yielding |= holding_yields(each);
		FOR_EACH_BIT (c, each->request.candidates)
			schedule->devices[c].largest_holder = MAX(schedule->devices[c].largest_holder, holds);
	}
}

static void pass_free(struct pass *pass)
{
	order_free(&pass->order);
	passing_free(&pass->passing);
	free(pass->copy);
	free(pass->jobs);
	free(pass->held);
	free(pass->wanted);
}

bool schedule_judge(struct schedule *schedule, const struct accounts *accounts, int asking, nanos now)
{
	size_t count = schedule->device_count;
	SCOPED(pass_free) struct pass pass = { schedule, .now = now };
	struct waiter *judged = schedule->waiters;
	const struct waiter *next;

	pass.copy = calloc(count + 1, sizeof *pass.copy);
	pass.jobs = calloc(schedule->holding_count + 1, sizeof(struct holding *));
	pass.held = calloc(count + 1, sizeof *pass.held);
	pass.wanted = calloc(count + 1, sizeof *pass.wanted);
	schedule->idle_for = calloc(count + 1, sizeof *schedule->idle_for);
	schedule->allowed = reallocarray(NULL, schedule->reservation_count ? schedule->waiter_count + 1 : 1,
					 sizeof *schedule->allowed);
	queue_link_slices(schedule->devices, count);
	lending_book(schedule, now);
	reservations_plan(schedule, now);
	if (!pass.copy || !pass.jobs || !pass.held || !pass.wanted || !schedule->idle_for ||
	    !schedule->allowed || !order_begin(&pass.order, schedule, accounts, now))
		return false;
	note_largest_holders(&pass);
	if (!passing_begin(&pass.passing, schedule))
		return false;
	for (size_t c = 0; c < count; c++)
		schedule->idle_for[c] = -1;
	for (struct user_standing *standing; (standing = order_next(&pass.order, &next));) {
		rebalance_shared_cards(schedule, &pass.order, standing, now);
		if (!next) {
			judge_next_sweep_request(&pass, standing);
			continue;
		}
		*judged = *next;
		judge_waiter(&pass, standing, judged++, next->row == asking);
	}
	reservations_take(schedule, &pass.counted_on, now);
	return true;
}

void schedule_free(struct schedule *schedule)
{
	free(schedule->devices);
	free(schedule->holdings);
	free(schedule->waiters);
	free(schedule->reservations);
	free(schedule->allowed);
	free(schedule->with_pools);
	free(schedule->idle_for);
	*schedule = (struct schedule){ 0 };
}

const struct waiter *schedule_find(const struct schedule *schedule, int row)
{
	FOR_EACH_WAITER (waiter, schedule)
		if (waiter->row == row)
			return waiter;
	return NULL;
}
