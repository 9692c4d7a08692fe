/*
 * A machine whose jobs come and go on a simulated clock. The real policy makes every decision, called as
 * src/lease calls it. The checks beside it use only the jobs' own sizes and times.
 */
#pragma once

#include "base/hash.h"
#include "policy/place.h"
#include "policy/schedule.h"

#define MOST_CARDS 8
#define MOST_USERS 10
#define MOST_JOBS 256
#define SUBMITTED_AT_ONCE 10
#define FIRST_MOMENT DAY
#define SWEEP_DELAY (20 * MILLISECOND)        /* from a sweep's grant to its next request */
#define NEXT_REQUEST_TIME (200 * MILLISECOND) /* for which the queue expects that request */
#define LOOK_DELAY (250 * MILLISECOND)        /* until a waiter, or a job that is asked to go, looks again */
#define GRACE (10 * SECOND)                   /* the longest that a job takes to give way */

enum habit {
	SWEEPS,  /* always has work, and one request in the queue */
	SUBMITS, /* always has work, and many requests in the queue */
	VISITS,  /* asks for one job, and comes back some time after it has ended */
};

struct user {
	enum habit habit;
	nanos length; /* a job takes from half to one and a half times this */
	unsigned count;
	uint64_t share;
	nanos pause; /* between visits, on average */
	bool has_timeout;
	bool is_preemptible;
};

struct load {
	unsigned cards;
	nanos span;
	struct user users[MOST_USERS]; /* up to the first with no length */
};

struct outcome {
	double gpu_hours[MOST_USERS];
	double leased; /* the part of the cards' time in which they had a lease */
	double booked; /* the same, with a share counted as its part of the card */
	/* From when a request became its user's oldest. Preemptible ones are promised nothing. */
	nanos longest_wait;
	unsigned jobs;
	unsigned overbooked;
	unsigned contested;   /* grants of room that a user who held nothing could have had */
	unsigned passed_over; /* those that went to a user who held something, and had no reservation */
	unsigned backfills;
	unsigned delays; /* grants that put off the first waiter, and starts that were later than promised */
	unsigned preemptions;
	unsigned choices; /* preemptions that were compared with the other ways to make room */
	unsigned needless;
	unsigned out_of_order;
};

struct simulated_job {
	uint32_t id;
	uint32_t user;
	struct bitset cards;
	nanos length;
	nanos timeout;
	nanos time_to_leave;
	nanos arrived_at;
	nanos reserved_at;
	nanos promised_by;
	nanos started_at; /* or 0 */
	nanos ends_at;
	nanos asked_at; /* to give way; or 0 */
	bool is_leaving;
	bool is_large; /* when room was reserved for it, there was too little */
};

struct simulation {
	const struct load *load;
	uint64_t seed;
	uint64_t draws;
	nanos now;
	nanos next_look;
	struct device devices[MOST_CARDS];
	struct accounts accounts;
	struct simulated_job jobs[MOST_JOBS]; /* a job's place here is its slot */
	int job_count;
	uint32_t last_id;
	uint32_t just_started; /* the job that the pass before this one granted; or 0 */
	nanos next_request[MOST_USERS];
	nanos served_at[MOST_USERS];
	uint32_t latest_job[MOST_USERS];
	struct outcome outcome;
};

#define FOR_EACH_JOB(each, sim)                                                                              \
	for (struct simulated_job *each = (sim)->jobs; (each) < (sim)->jobs + (sim)->job_count; (each)++)

static inline nanos draw_between(struct simulation *sim, nanos least, nanos most)
{
	return least + (nanos)(hash_mix(sim->seed, ++sim->draws) % (uint64_t)(most - least + 1));
}

static inline const struct user *user_of(const struct simulation *sim, const struct simulated_job *job)
{
	return &sim->load->users[job->user];
}

static inline uint64_t amount_for(const struct user *user)
{
	return user->count * user->share;
}

/* The checks. */

/* What is booked on each card. */
struct bookings {
	uint64_t of[MOST_CARDS];
};

static inline void book(struct bookings *bookings, const struct simulation *sim,
			const struct simulated_job *job, int times)
{
	for (unsigned c = 0; job->started_at && c < sim->load->cards; c++)
		if (bitset_has(&job->cards, c))
			bookings->of[c] += times * user_of(sim, job)->share;
}

static inline struct bookings bookings_now(struct simulation *sim)
{
	struct bookings bookings = { 0 };

	FOR_EACH_JOB (job, sim)
		book(&bookings, sim, job, 1);
	return bookings;
}

static inline bool fits(const struct simulation *sim, const struct bookings *bookings,
			const struct user *user)
{
	unsigned count = 0;

	for (unsigned c = 0; c < sim->load->cards; c++)
		count += bookings->of[c] + user->share <= WHOLE;
	return count >= user->count;
}

static inline nanos time_out_of(const struct simulated_job *job)
{
	return job->timeout ? job->started_at + job->timeout : FOREVER;
}

static inline bool fits_by(struct simulation *sim, const struct user *user, nanos time)
{
	struct bookings bookings = { 0 };

	FOR_EACH_JOB (job, sim)
		if (!user_of(sim, job)->is_preemptible && time_out_of(job) > time)
			book(&bookings, sim, job, 1);
	return fits(sim, &bookings, user);
}

/* When the user's request could start, if each job ran to its time-out and no other started. */
static inline nanos earliest_start(struct simulation *sim, const struct user *user)
{
	nanos start = fits_by(sim, user, sim->now) ? sim->now : FOREVER;

	FOR_EACH_JOB (job, sim)
		if (job->started_at && time_out_of(job) < start && fits_by(sim, user, time_out_of(job)))
			start = time_out_of(job);
	return start;
}

static inline bool holds_nothing(struct simulation *sim, uint32_t user)
{
	FOR_EACH_JOB (job, sim)
		if (job->user == user && job->started_at)
			return false;
	return true;
}

/* Whether the job, which is about to start, takes room that a waiting user who holds nothing could have. */
static inline bool is_contested(struct simulation *sim, const struct simulated_job *job)
{
	struct bookings before = bookings_now(sim);
	struct bookings after = before;

	FOR_EACH_BIT (c, &job->cards)
		after.of[c] += user_of(sim, job)->share;
	FOR_EACH_JOB (other, sim)
		if (!other->started_at && !user_of(sim, other)->is_preemptible &&
		    fits(sim, &before, user_of(sim, other)) && !fits(sim, &after, user_of(sim, other)) &&
		    holds_nothing(sim, other->user))
			return true;
	return false;
}

/* The waiter for which the job's room was idling; or NULL. */
static inline const struct waiter *lender_to(struct simulation *sim, const struct schedule *schedule,
					     const struct waiter *own)
{
	const struct simulated_job *job = &sim->jobs[own->slot];
	struct bookings bookings = bookings_now(sim);

	FOR_EACH_BIT (c, &job->cards) {
		const struct waiter *lender = schedule_find(schedule, schedule->idle_for[c]);

		if (lender && lender < own &&
		    bookings.of[c] + lender->request.share + own->request.share > WHOLE)
			return lender;
	}
	return NULL;
}

static inline void check_turn(struct simulation *sim, const struct schedule *schedule,
			      const struct waiter *own)
{
	const struct simulated_job *job = &sim->jobs[own->slot];
	const struct waiter *lender = lender_to(sim, schedule, own);

	if (!lender && is_contested(sim, job)) {
		sim->outcome.contested++;
		sim->outcome.passed_over +=
			own->request.is_preemptible || (!job->is_large && !holds_nothing(sim, job->user));
	}
	if (own->request.is_preemptible)
		return;
	sim->outcome.delays += sim->now - GRACE - 2 * LOOK_DELAY > job->promised_by;
	if (!lender)
		return;

	struct simulated_job *waiting = &sim->jobs[lender->slot];

	sim->outcome.backfills++;
	sim->outcome.delays += !job->timeout || sim->now + job->timeout > lender->starts_by;
	/* Any other lender may still lose its place to a user with a better claim. */
	if (lender == schedule->waiters && lender->reserved_at)
		waiting->promised_by = MIN(waiting->promised_by, lender->starts_by);
}

static inline void note_wait(struct simulation *sim, const struct simulated_job *job)
{
	if (!user_of(sim, job)->is_preemptible)
		sim->outcome.longest_wait = MAX(sim->outcome.longest_wait,
						sim->now - MAX(job->arrived_at, sim->served_at[job->user]));
}

/* Tries the first waiter with the job left running, and with each younger one gone in its place. */
static inline void check_choice(struct simulation *sim, const struct schedule *schedule,
				const struct simulated_job *job)
{
	const struct user *user = &sim->load->users[schedule->waiters[0].user];
	const struct holding *end = schedule->holdings + schedule->holding_count;
	struct bookings rest = { 0 };

	for (size_t i = 0; i < schedule->waiter_count; i++)
		if (schedule->waiters[i].displaces != (i == 0))
			return;
	for (const struct holding *each = schedule->holdings; each < end; each++)
		if (&sim->jobs[each->slot] == job || !(each->must_give_way || each->is_leaving))
			book(&rest, sim, &sim->jobs[each->slot], 1);
	sim->outcome.choices++;
	if (fits(sim, &rest, user)) {
		sim->outcome.needless++;
		return;
	}
	for (const struct holding *each = schedule->holdings; each < end; each++) {
		struct bookings swapped = rest;

		if (!each->request.is_preemptible || each->must_give_way || each->is_leaving ||
		    each->started_at <= job->started_at)
			continue;
		book(&swapped, sim, &sim->jobs[each->slot], -1);
		sim->outcome.out_of_order += fits(sim, &swapped, user);
	}
}

/* The machine. */

static inline void add_request(struct simulation *sim, uint32_t index)
{
	const struct user *user = &sim->load->users[index];
	nanos length = draw_between(sim, user->length / 2, user->length * 3 / 2);
	nanos estimate = draw_between(sim, length / 2, 2 * length);

	if (sim->job_count == MOST_JOBS)
		abort();
	sim->latest_job[index] = ++sim->last_id;
	sim->jobs[sim->job_count++] = (struct simulated_job){
		.id = sim->last_id,
		.user = index,
		.cards = { { (UINT64_C(1) << sim->load->cards) - 1 } },
		.length = length,
		/* Some jobs run right up to their time-outs. */
		.timeout = user->has_timeout ? MAX(length, estimate) : 0,
		.time_to_leave = draw_between(sim, 1, GRACE),
		.arrived_at = sim->now,
		.promised_by = FOREVER,
		.ends_at = FOREVER,
	};
}

static inline void enter_job(struct schedule *schedule, const struct simulation *sim, int slot)
{
	const struct simulated_job *job = &sim->jobs[slot];
	const struct user *user = user_of(sim, job);
	struct queue_waiter request = { &job->cards, user->count, user->share,
					.is_preemptible = user->is_preemptible, .duration = job->timeout };

	if (job->started_at)
		schedule->holdings[schedule->holding_count++] = (struct holding){
			.request = request,
			.arrived_at = job->arrived_at,
			.user = job->user,
			.started_at = job->started_at,
			.has_more = user->habit == SWEEPS && job->id == sim->latest_job[job->user] &&
				    sim->now < job->started_at + NEXT_REQUEST_TIME,
			.is_leaving = job->is_leaving,
			.slot = slot,
		};
	else
		schedule->waiters[schedule->waiter_count++] = (struct waiter){
			.request = request,
			.id = job->id,
			.user = job->user,
			.arrived_at = job->arrived_at,
			.reserved_at = job->reserved_at,
			.due_at = sim->now,
			.has_more = user->habit == SWEEPS,
			.slot = slot,
		};
}

static inline void judge_queue(struct schedule *schedule, const struct simulation *sim, int asking)
{
	struct accounts accounts = sim->accounts;

	schedule_free(schedule);
	schedule->devices = calloc(MOST_CARDS, sizeof *schedule->devices);
	schedule->holdings = reallocarray(NULL, sim->job_count + 1, sizeof *schedule->holdings);
	schedule->waiters = reallocarray(NULL, sim->job_count + 1, sizeof *schedule->waiters);
	if (!schedule->devices || !schedule->holdings || !schedule->waiters)
		abort();
	while (schedule->device_count < sim->load->cards)
		schedule->devices[schedule->device_count++].capacity = WHOLE;
	for (int slot = 0; slot < sim->job_count; slot++)
		enter_job(schedule, sim, slot);
	accounts_decay(&accounts, sim->now);
	if (!schedule_judge(schedule, &accounts, asking, sim->now))
		abort();
}

static inline struct bitset choose_cards(struct simulation *sim, const struct schedule *schedule,
					 unsigned count)
{
	struct inventory inventory = { sim->devices, sim->load->cards, .usable = sim->load->cards };
	struct candidate candidates[MOST_CARDS];
	size_t found = 0;

	FOR_EACH_BIT (c, &schedule->free)
		candidates[found++] = (struct candidate){ c, .booked = schedule->devices[c].booked };
	return place(&inventory, candidates, found, count, PACKING_PACK);
}

static inline void start_job(struct simulation *sim, const struct schedule *schedule,
			     const struct waiter *own)
{
	struct simulated_job *job = &sim->jobs[own->slot];
	const struct user *user = user_of(sim, job);
	const struct user *first = &sim->load->users[schedule->waiters[0].user];
	bool is_passing = own != schedule->waiters && !user->is_preemptible;
	nanos first_could_start = is_passing ? earliest_start(sim, first) : FOREVER;

	job->cards = choose_cards(sim, schedule, user->count);
	check_turn(sim, schedule, own);
	note_wait(sim, job);
	job->started_at = sim->served_at[job->user] = sim->now;
	job->ends_at = sim->now + job->length;
	sim->just_started = job->id;
	sim->outcome.jobs++;
	sim->outcome.delays += is_passing && earliest_start(sim, first) > first_could_start;
	if (user->habit != VISITS)
		sim->next_request[job->user] = sim->now + (user->habit == SWEEPS ? SWEEP_DELAY : 0);
}

/* A job that was asked to give way judges the queue for itself before it does. */
static inline void give_way(struct simulation *sim, const struct schedule *schedule,
			    const struct holding *holding)
{
	struct simulated_job *job = &sim->jobs[holding->slot];

	if (job->is_leaving)
		return;
	if (job->asked_at && sim->now >= job->asked_at + LOOK_DELAY) {
		job->asked_at = 0;
		if (!holding->must_give_way)
			return;
		check_choice(sim, schedule, job);
		job->is_leaving = true;
		job->ends_at = MIN(job->ends_at, sim->now + job->time_to_leave);
		sim->outcome.preemptions++;
		sim->next_look = sim->now;
	} else if (holding->must_give_way && !job->asked_at) {
		job->asked_at = sim->now;
		/* It was let in although a waiter was already making room there. */
		sim->outcome.needless += job->id == sim->just_started && job->started_at == sim->now;
	}
}

static inline const struct waiter *first_to_go(const struct schedule *schedule, const struct waiter *from)
{
	for (; from < schedule->waiters + schedule->waiter_count; from++)
		if (from->verdict == VERDICT_GO)
			return from;
	return NULL;
}

static inline void reserve(struct simulation *sim, struct simulated_job *job)
{
	struct bookings bookings = bookings_now(sim);

	job->reserved_at = sim->now;
	job->is_large = !fits(sim, &bookings, user_of(sim, job));
	sim->next_look = sim->now + LOOK_DELAY;
}

/* One pass, in which at most one job starts or begins to leave. */
static inline void look_at_queue(struct simulation *sim)
{
	SCOPED(schedule_free) struct schedule schedule = { 0 };

	sim->next_look = FOREVER;
	judge_queue(&schedule, sim, -1);
	for (size_t i = 0; i < schedule.holding_count && sim->next_look != sim->now; i++)
		give_way(sim, &schedule, &schedule.holdings[i]);
	sim->just_started = 0;
	if (sim->next_look == sim->now)
		return;
	for (size_t i = 0; i < schedule.waiter_count; i++)
		if (schedule.waiters[i].reserves && !schedule.waiters[i].reserved_at)
			reserve(sim, &sim->jobs[schedule.waiters[i].slot]);

	const struct waiter *own = first_to_go(&schedule, schedule.waiters);

	if (!own)
		return;

	int slot = own->slot;

	sim->next_look = sim->now + (first_to_go(&schedule, own + 1) ? 0 : LOOK_DELAY);
	judge_queue(&schedule, sim, slot);
	own = schedule_find(&schedule, slot);
	if (own->verdict == VERDICT_GO)
		start_job(sim, &schedule, own);
}

static inline void end_job(struct simulation *sim, struct simulated_job *job)
{
	const struct user *user = user_of(sim, job);

	if (!user->is_preemptible) {
		accounts_decay(&sim->accounts, sim->now);
		accounts_charge(&sim->accounts, job->user,
				gpu_time_of(amount_for(user), sim->now - job->started_at));
	}
	if (user->habit == VISITS)
		sim->next_request[job->user] = sim->now + draw_between(sim, 0, 2 * user->pause);
	*job = sim->jobs[--sim->job_count];
}

static inline nanos next_event(struct simulation *sim)
{
	nanos next = sim->next_look;

	for (size_t i = 0; i < MOST_USERS; i++)
		next = MIN(next, sim->next_request[i]);
	FOR_EACH_JOB (job, sim)
		next = MIN(next, MIN(job->ends_at, job->asked_at ? job->asked_at + LOOK_DELAY : FOREVER));
	return MAX(next, sim->now);
}

static inline void pass_time(struct simulation *sim, nanos until)
{
	struct bookings bookings = bookings_now(sim);
	double elapsed = (double)(until - sim->now);
	double part = elapsed / (double)sim->load->span / sim->load->cards;

	for (unsigned c = 0; c < sim->load->cards; c++) {
		sim->outcome.leased += bookings.of[c] > 0 ? part : 0;
		sim->outcome.booked += part * (double)bookings.of[c] / WHOLE;
		sim->outcome.overbooked += bookings.of[c] > WHOLE;
	}
	FOR_EACH_JOB (job, sim)
		if (job->started_at)
			sim->outcome.gpu_hours[job->user] +=
				elapsed / HOUR * (double)amount_for(user_of(sim, job)) / WHOLE;
	sim->now = until;
}

static inline void take_events(struct simulation *sim)
{
	for (int slot = sim->job_count; slot-- > 0;)
		if (sim->jobs[slot].ends_at <= sim->now)
			end_job(sim, &sim->jobs[slot]);
	for (uint32_t i = 0; i < MOST_USERS; i++) {
		bool is_batch = sim->load->users[i].habit == SUBMITS && !sim->latest_job[i];

		if (sim->next_request[i] > sim->now)
			continue;
		sim->next_request[i] = FOREVER;
		for (int left = is_batch ? SUBMITTED_AT_ONCE : 1; left > 0; left--)
			add_request(sim, i);
	}
}

static inline struct outcome simulate(const struct load *load, uint64_t seed)
{
	struct simulation sim = { load, seed, .now = FIRST_MOMENT, .next_look = FOREVER };
	nanos end = FIRST_MOMENT + load->span;

	for (size_t c = 0; c < MOST_CARDS; c++)
		sim.devices[c].vendor = vendors[0];
	for (size_t i = 0; i < MOST_USERS; i++)
		sim.next_request[i] =
			load->users[i].length ? sim.now + draw_between(&sim, 0, MINUTE) : FOREVER;
	for (nanos next; (next = next_event(&sim)) < end;) {
		pass_time(&sim, next);
		take_events(&sim);
		look_at_queue(&sim);
	}
	pass_time(&sim, end);
	FOR_EACH_JOB (job, &sim)
		if (!job->started_at)
			note_wait(&sim, job);
	return sim.outcome;
}

/* How far from their mean the GPU time is of the users who always have work, as a part of that mean. */
static inline double inequality(const struct load *load, const struct outcome *outcome)
{
	double least = (double)FOREVER;
	double most = 0;
	double sum = 0;
	unsigned count = 0;

	for (size_t i = 0; i < MOST_USERS; i++) {
		if (!load->users[i].length || load->users[i].habit == VISITS || load->users[i].is_preemptible)
			continue;
		least = MIN(least, outcome->gpu_hours[i]);
		most = MAX(most, outcome->gpu_hours[i]);
		sum += outcome->gpu_hours[i];
		count++;
	}
	return MAX(most * count / sum - 1, 1 - least * count / sum);
}

/* Three of the longest job. A request that is starved waits for as long as the simulation runs. */
static inline nanos wait_limit(const struct load *load)
{
	nanos longest = 0;

	for (size_t i = 0; i < MOST_USERS; i++)
		longest = MAX(longest, load->users[i].length * 3 / 2);
	return 3 * longest;
}

/* Loads that the tests and the benchmark share. */

static inline struct load unlike_lengths(enum habit habit, unsigned cards, nanos span)
{
	return (struct load){ cards,
			      span,
			      { { habit, MINUTE, 1, .share = WHOLE },
				{ habit, HOUR, 1, .share = WHOLE },
				{ habit, 10 * HOUR, 1, .share = WHOLE } } };
}

static inline struct load unlike_shares(enum habit habit, unsigned cards, nanos span)
{
	return (struct load){ cards,
			      span,
			      { { habit, HOUR, 1, .share = WHOLE / 4 },
				{ habit, 3 * HOUR, 1, .share = WHOLE / 2 },
				{ habit, 2 * HOUR, 1, .share = WHOLE } } };
}

/* Three users always have work, and four come now and then. Every job has a time-out. */
static inline struct load mixed_load(enum habit habit, nanos span)
{
	return (struct load){ 8,
			      span,
			      { { habit, 20 * MINUTE, 1, WHOLE, .has_timeout = true },
				{ habit, 10 * HOUR, 1, WHOLE, .has_timeout = true },
				{ habit, 2 * HOUR, 1, WHOLE / 4, .has_timeout = true },
				{ VISITS, 2 * HOUR, 8, WHOLE, 2 * DAY, .has_timeout = true },
				{ VISITS, 3 * HOUR, 4, WHOLE, DAY, .has_timeout = true },
				{ VISITS, 30 * MINUTE, 1, WHOLE, 3 * HOUR, .has_timeout = true },
				{ VISITS, HOUR, 1, WHOLE / 2, 3 * HOUR, .has_timeout = true } } };
}

/* Five users come now and then, without time-outs, and three always have preemptible work. */
static inline struct load preemptible_load(enum habit habit, nanos span)
{
	return (struct load){ 8,
			      span,
			      { { VISITS, 2 * HOUR, 8, WHOLE, .pause = 2 * DAY },
				{ VISITS, 3 * HOUR, 4, WHOLE, .pause = 12 * HOUR },
				{ VISITS, HOUR, 2, WHOLE, .pause = 4 * HOUR },
				{ VISITS, 30 * MINUTE, 1, WHOLE, .pause = 2 * HOUR },
				{ VISITS, HOUR, 1, WHOLE / 2, .pause = 2 * HOUR },
				{ habit, 3 * HOUR, 1, WHOLE, .is_preemptible = true },
				{ habit, 4 * HOUR, 2, WHOLE, .is_preemptible = true },
				{ habit, 2 * HOUR, 1, WHOLE / 4, .is_preemptible = true } } };
}
