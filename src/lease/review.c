#include "lease/review.h"

#include "lease/cards.h"
#include "lease/locks.h"

#define FRONT_PERIOD (250 * MILLISECOND)
#define LONGEST_PERIOD (10 * MINUTE)

uint64_t ticket_share_of(const struct lease_record *record, const struct card *card)
{
	if (card->flags & CARD_INDIVISIBLE)
		return WHOLE;
	return MIN(share_needed(record->share, record->memory, card->memory), WHOLE);
}

static bool holds_in(const struct lease_record *record, uint32_t scope)
{
	return record->state == RECORD_HELD && record->parent == scope;
}

uint64_t ledger_booked(const struct ledger *ledger, uint32_t scope, int card)
{
	uint64_t booked = 0;

	FOR_EACH_LEASE (record, ledger)
		if (holds_in(record, scope) && bitset_has(&record->cards, card))
			booked += ticket_share_of(record, &ledger->cards[card]);
	return booked;
}

/* One that came by ALLOT_LEASE through tmux is no descendant, and can outlive the lease that it divides. */
static bool has_inner_lease(const struct ledger *ledger, uint32_t id)
{
	FOR_EACH_LEASE (record, ledger)
		if (holds_in(record, id) && record->id != id)
			return true;
	return false;
}

/* Whoever finds the lease ended does this, so it holds even if the repartitioning was killed half way. */
static void void_readings(struct ledger *ledger, uint64_t board)
{
	for (uint32_t c = 0; c < ledger->header.card_count; c++) {
		struct card *card = &ledger->cards[c];

		if (card->board != board)
			continue;
		card->flags |= CARD_RESHAPED | CARD_FAILED;
		card->released_at = clock_now();
		card->read_at = 0;
		ledger_put_card(ledger, (int)c);
	}
}

void review_end_lease(struct ledger *ledger, struct lease_record *record)
{
	if (has_inner_lease(ledger, record->id))
		return;
	FOR_EACH_BIT (c, &record->cards) {
		struct card *card = &ledger->cards[c];

		if (record->flags & RECORD_RESHAPES)
			void_readings(ledger, card->board);
		/* What made it look busy may have been this lease's own. */
		card->released_at = clock_now();
		if (card->outside > 0)
			card->read_at = 0;
		ledger_put_card(ledger, c);
	}
	ledger_drop_ticket(ledger, ledger_slot(ledger, record));
}

void review_drop_dead(struct ledger *ledger, bool waiters_too)
{
	for (bool again = true; again;) {
		again = false;
		FOR_EACH_LEASE (record, ledger) {
			bool is_inner = record->parent != 0;

			if ((record->state == RECORD_WAITING && !waiters_too) ||
			    slot_is_alive(ledger, ledger_slot(ledger, record)))
				continue;
			if (record->state == RECORD_HELD)
				review_end_lease(ledger, record);
			else
				ledger_drop_ticket(ledger, ledger_slot(ledger, record));
			again |= is_inner && record->state == RECORD_NONE;
		}
	}
}

bool card_is_doubted(const struct card *card, nanos now)
{
	return card->doubted_at != 0 && card->doubted_at <= now && card->doubted_at > now - DOUBT_TIME;
}

static void lay_out_cards(struct queue_device *cards, const struct ledger *ledger, uint32_t scope)
{
	const struct lease_record *enclosing = scope ? ledger_find_ticket(ledger, scope) : NULL;
	nanos now = clock_now();

	for (uint32_t c = 0; c < ledger->header.card_count; c++) {
		const struct card *card = &ledger->cards[c];

		cards[c] = (struct queue_device){
			.barred = card_is_doubted(card, now) ? WHOLE : 0,
			.memory = card->memory,
			.vendor = MIN(card->vendor, UINT8_MAX),
			.runtime_index = card->runtime_index,
			.integrated = card->flags & CARD_INTEGRATED,
			.indivisible = card->flags & CARD_INDIVISIBLE,
		};
		/* Inside a lease, the world outside has been dealt with already. */
		if (scope == 0) {
			cards[c].capacity = WHOLE;
			cards[c].barred =
				card->flags & CARD_FAILED ? WHOLE : MAX(cards[c].barred, card->foreign);
			cards[c].outside = card->flags & CARD_HOST_USE ? 0 : card->outside;
			cards[c].host_use = card->outside - cards[c].outside;
		} else if (enclosing && bitset_has(&enclosing->cards, c)) {
			cards[c].capacity = ticket_share_of(enclosing, card);
		}
	}
	FOR_EACH_LEASE (record, ledger)
		if (holds_in(record, scope))
			FOR_EACH_BIT (c, &record->cards)
				cards[c].booked += ticket_share_of(record, &ledger->cards[c]);
}

int ticket_order(const struct lease_record *a, const struct lease_record *b)
{
	return COMPARE(a->turn, b->turn) ?: COMPARE(a->arrived_at, b->arrived_at) ?: COMPARE(a->id, b->id);
}

static int by_turn(const void *a, const void *b)
{
	return ticket_order(*(struct lease_record *const *)a, *(struct lease_record *const *)b);
}

static struct queue_waiter as_waiter(const struct lease_record *record)
{
	return (struct queue_waiter){ .candidates = &record->cards,
				      .count = record->count,
				      .share = record->share,
				      .memory = record->memory,
				      .ignore_busy = record->flags & RECORD_IGNORES_BUSY };
}

static bool is_asleep(const struct lease_record *record, nanos now)
{
	return record->due_at < now - CLAIM_TIME;
}

/* A program that holds a lease passes those that cannot start before it ends, or none would ever start. */
static void judge_overtaking(struct judgement *judgement, const struct review *review,
			     const struct ledger *ledger, size_t position, nanos now)
{
	const struct lease_record *own = review->order[position];
	size_t card_count = ledger->header.card_count;
	SCOPED_MEMORY struct queue_device *cards = calloc(card_count + 1, sizeof *cards);
	SCOPED_MEMORY uint64_t *held = calloc(card_count + 1, sizeof *held);

	if (!cards || !held)
		return;
	lay_out_cards(cards, ledger, own->parent);
	FOR_EACH_LEASE (record, ledger)
		if (holds_in(record, own->parent) && record->keeper == own->holder &&
		    record->pid_namespace == own->pid_namespace)
			FOR_EACH_BIT (c, &record->cards)
				held[c] += ticket_share_of(record, &ledger->cards[c]);
	for (size_t i = 0; i <= position; i++) {
		const struct lease_record *record = review->order[i];
		struct queue_waiter waiter = as_waiter(record);

		if (i < position && (record->state == RECORD_NONE || is_asleep(record, now) ||
				     queue_needs(cards, &waiter, held)))
			continue;
		queue_judge(judgement, cards, &waiter);

		/* One that only the passed hold up cannot start before that end either. */
		bool held_up = judgement->verdict == VERDICT_GO &&
			       review->outcomes[ledger_slot(ledger, record)].verdict != VERDICT_GO;

		if (!held_up)
			queue_promise(cards, &waiter, &judgement->counts_on);
	}
}

static bool takes_room(const struct queue_device *cards, const struct bitset *counts_on)
{
	FOR_EACH_BIT (c, counts_on)
		if (queue_room(&cards[c]) > 0)
			return true;
	return false;
}

static unsigned least_wanted(const unsigned *wanted, const struct bitset *candidates)
{
	unsigned least = MAX_LEASES;

	FOR_EACH_BIT (c, candidates)
		least = MIN(least, wanted[c]);
	return least;
}

static bool asks_the_same(const struct lease_record *a, const struct lease_record *b)
{
	return a->count == b->count && a->share == b->share && a->memory == b->memory &&
	       !((a->flags ^ b->flags) & RECORD_IGNORES_BUSY) && bitset_equals(&a->cards, &b->cards);
}

static void judge_in_order(struct review *review, struct ledger *ledger, unsigned *wanted, int asked)
{
	const struct lease_record *shut_out = NULL; /* the latest judged, if none of its cards had room */
	struct judgement judgement;
	nanos now = clock_now();

	for (size_t i = 0; i < review->waiter_count; i++) {
		const struct lease_record *record = review->order[i];
		int slot = ledger_slot(ledger, record);
		struct queue_waiter waiter = as_waiter(record);
		unsigned depth = least_wanted(wanted, &record->cards);

		/* Most of a long queue is one request over and over, and so is the answer. */
		if (!shut_out || record->holder || !asks_the_same(record, shut_out)) {
			queue_judge(&judgement, review->cards, &waiter);
			shut_out =
				record->holder || takes_room(review->cards, &record->cards) ? NULL : record;
		}
		if (record->holder && judgement.verdict == VERDICT_WAIT)
			judge_overtaking(&judgement, review, ledger, i, now);

		bool asleep = slot != asked && is_asleep(record, now);
		bool matters = asleep || depth == 0 || takes_room(review->cards, &judgement.counts_on);

		if (slot != asked && matters && !slot_is_alive(ledger, slot)) {
			ledger_drop_ticket(ledger, slot);
			continue;
		}
		review->outcomes[slot] =
			(struct outcome){ asleep ? VERDICT_ASLEEP : judgement.verdict, depth };
		if (slot == asked)
			review->free = judgement.free;
		if (asleep)
			continue;
		FOR_EACH_BIT (c, &judgement.counts_on)
			if (bitset_has(&judgement.free, c) && review->idle_for[c] < 0)
				review->idle_for[c] = slot;
		queue_promise(review->cards, &waiter, &judgement.counts_on);
		FOR_EACH_BIT (c, &record->cards)
			wanted[c] += judgement.verdict != VERDICT_GO;
	}
}

bool review_scope(struct review *review, struct ledger *ledger, uint32_t scope, int asked)
{
	size_t card_count = ledger->header.card_count;
	size_t slots = ledger->header.lease_count;
	SCOPED_MEMORY unsigned *wanted = calloc(card_count + 1, sizeof *wanted);

	review_free(review);
	review->scope = scope;
	review->cards = calloc(card_count + 1, sizeof *review->cards);
	review->idle_for = calloc(card_count + 1, sizeof *review->idle_for);
	review->outcomes = calloc(slots + 1, sizeof *review->outcomes);
	review->order = calloc(slots + 1, sizeof(struct lease_record *));
	if (!wanted || !review->cards || !review->idle_for || !review->outcomes || !review->order)
		return false;
	for (size_t c = 0; c < card_count; c++)
		review->idle_for[c] = -1;
	lay_out_cards(review->cards, ledger, scope);
	FOR_EACH_LEASE (record, ledger)
		if (record->state == RECORD_WAITING && record->parent == scope)
			review->order[review->waiter_count++] = record;
	qsort(review->order, review->waiter_count, sizeof(struct lease_record *), by_turn);
	judge_in_order(review, ledger, wanted, asked);
	return true;
}

void review_free(struct review *review)
{
	free(review->cards);
	free(review->idle_for);
	free(review->outcomes);
	free(review->order);
	*review = (struct review){ 0 };
}

nanos review_period(unsigned depth)
{
	return MIN(FRONT_PERIOD * (depth + 1) * (depth + 1), LONGEST_PERIOD);
}

static size_t place_of_scope(const struct ledger_header *header, uint32_t scope)
{
	return scope == 0 ? 0 : 1 + scope % (ARRAY_SIZE(header->reviewed_at) - 1);
}

bool review_is_overdue(const struct ledger_header *header, uint32_t scope)
{
	nanos reviewed_at = header->reviewed_at[place_of_scope(header, scope)];
	nanos now = clock_now();

	return reviewed_at > now || reviewed_at < now - FRONT_PERIOD - CLAIM_TIME;
}

/* When the front has fallen asleep, many behind it may have too. Calling all at once shows which. */
static bool needs_roll_call(const struct review *review, const struct ledger *ledger)
{
	for (size_t i = 0; i < review->waiter_count; i++)
		if (review->outcomes[ledger_slot(ledger, review->order[i])].verdict == VERDICT_ASLEEP)
			return review_is_overdue(&ledger->header, review->scope);
	return false;
}

static bool has_stale_card(const struct review *review, const struct ledger *ledger, int slot)
{
	FOR_EACH_BIT (c, &ledger->leases[slot].cards)
		if (review->scope == 0 && review->idle_for[c] == slot &&
		    !cards_reading_is_fresh(&ledger->cards[c]))
			return true;
	return false;
}

void review_wake(const struct review *review, struct ledger *ledger, int own_slot)
{
	nanos longest = needs_roll_call(review, ledger) ? FRONT_PERIOD : FOREVER;
	nanos now = clock_now();

	for (size_t i = 0; i < review->waiter_count; i++) {
		struct lease_record *record = review->order[i];
		int slot = ledger_slot(ledger, record);
		struct outcome outcome = review->outcomes[slot];
		nanos period = outcome.verdict == VERDICT_GO ? 0 : MIN(review_period(outcome.depth), longest);

		if (record->state == RECORD_NONE || slot == own_slot || (record->flags & RECORD_READING) ||
		    record->due_at <= now + 2 * period)
			continue;
		record->due_at = now + period;
		if (outcome.verdict == VERDICT_GO && has_stale_card(review, ledger, slot))
			record->flags |= RECORD_MUST_READ;
		ledger_put_ticket(ledger, slot, record);
		if (period <= LONGEST_NAP)
			ledger_wake(ledger, slot);
	}
	if (review->waiter_count > 0) {
		ledger->header.reviewed_at[place_of_scope(&ledger->header, review->scope)] = now;
		ledger_put_header(ledger);
	}
}

void review_and_wake(struct ledger *ledger, uint32_t scope)
{
	SCOPED_REVIEW review = { 0 };

	if (review_scope(&review, ledger, scope, -1))
		review_wake(&review, ledger, -1);
}
