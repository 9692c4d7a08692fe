/* A lease's life in the queue: joining it, looking whether the turn has come, and taking the devices. */
#include "lease/cards.h"
#include "lease/enter.h"
#include "lease/locks.h"
#include "lease/review.h"
#include "policy/place.h"

#define UPDATER_PATIENCE (500 * MILLISECOND)
#define NAP_WITHOUT_BELL (100 * MILLISECOND)
#define MOST_READINGS 2

/* One look at the ledger. */
struct look {
	struct lease *lease;
	struct ledger *ledger;
	const struct inventory *reading;
	nanos read_at;
	bool may_read; /* there is time for another reading, should this look need one */
	bool wants_reading;
	struct bitset devices; /* the candidates, within the enclosing lease */
	struct bitset spurned; /* those whose locks turned out to be taken */
	struct review review;
};

static const struct device *device_at(const struct look *look, int index)
{
	return &look->lease->site->inventory.devices[index];
}

static bool competes(const struct ticket *own, const struct ticket *other)
{
	return other->id != own->id && other->parent == own->parent &&
	       bitset_intersects(&own->cards, &other->cards);
}

/* A turn only ever moves forward: when the user's earlier waiters have left without being served. */
static uint64_t find_turn(const struct ledger *ledger, const struct ticket *own)
{
	uint64_t present = own->turn ?: UINT64_MAX;
	struct standing standing = { .round = ledger->header.round, .holding = own->turn != 0 };

	FOR_EACH_TICKET (other, ledger) {
		if (other->uid != own->uid || !competes(own, other))
			continue;
		if (other->state == TICKET_HELD)
			standing.holding = true;
		else if (other->turn <= present)
			standing.last_turn = MAX(standing.last_turn, other->turn);
	}
	return MIN(queue_turn(standing), present);
}

static void probe_foreign(const struct look *look, int index)
{
	const struct device *device = device_at(look, index);
	int card = device_card(look->ledger, device);
	uint64_t foreign = cards_foreign_share(look->ledger, &look->lease->site->machine, device);

	if (look->lease->ticket.parent == 0 && look->ledger->cards[card].foreign != foreign) {
		look->ledger->cards[card].foreign = foreign;
		ledger_put_card(look->ledger, card);
	}
}

static int settle(struct look *look, struct error *error)
{
	struct lease *lease = look->lease;

	lease->ticket.count = lease->order.request->count;
	if (!lease->order.reshapes &&
	    lease_settle(lease->site, lease->order.request, &look->devices, &lease->ticket.count, error) < 0)
		return -1;
	return lease_enter(lease, &look->devices, error);
}

static void post_readings(const struct look *look)
{
	FOR_EACH_BIT (i, &look->devices) {
		if (look->lease->order.reshapes)
			cards_forget_reading(look->ledger, device_at(look, i));
		else if (look->lease->ticket.parent == 0)
			cards_post_reading(look->ledger, device_at(look, i), look->reading, look->read_at);
		if (look->ledger->cards[device_card(look->ledger, device_at(look, i))].foreign)
			probe_foreign(look, i);
	}
}

/* An inventory never changes, so a waiter or a sweep goes on with what is left of it. */
static int drop_outdated(struct look *look, struct error *error)
{
	const struct lease *lease = look->lease;
	struct bitset outdated = { 0 };

	FOR_EACH_BIT (i, &look->devices)
		if (lease->ticket.parent == 0 &&
		    cards_outdate(look->ledger, device_at(look, i), lease->site->discovered_at))
			bitset_add(&outdated, i);
	if (bitset_is_empty(&outdated))
		return 0;
	bitset_subtract(&look->devices, &outdated);
	if (bitset_count(&look->devices) < lease->ticket.count)
		return fail(error, ERROR_SYSTEM, "start it again, so that it finds the new devices",
			    "the devices that it could use have been repartitioned since it started");
	return settle(look, error);
}

static int join(struct look *look, struct error *error)
{
	struct lease *lease = look->lease;
	struct ledger *ledger = look->ledger;
	struct ticket *ticket = &lease->ticket;

	review_drop_dead(ledger, false);

	const struct ticket *enclosing = lease->order.reshapes ? NULL : lease_enclosing(ledger);

	ticket->parent = enclosing ? enclosing->id : 0;
	look->devices = lease->order.candidates;
	if (settle(look, error) < 0)
		return -1;
	post_readings(look);
	if (drop_outdated(look, error) < 0)
		return -1;
	ticket->state = TICKET_WAITING;
	ticket->flags &= ~(TICKET_READING | TICKET_MUST_READ);
	ticket->turn = find_turn(ledger, ticket);
	ticket->due_at = clock_now();
	ledger_put_ticket(ledger, lease->slot, ticket);
	return ledger->write_error ? -1 : 0;
}

static struct bitset choose(const struct look *look)
{
	SCOPED_MEMORY struct spot *spots = calloc(bitset_count(&look->devices) + 1, sizeof *spots);
	size_t count = 0;

	FOR_EACH_BIT (i, &look->devices) {
		int card = device_card(look->ledger, device_at(look, i));

		if (spots && bitset_has(&look->review.free, card) && !bitset_has(&look->spurned, i))
			spots[count++] = (struct spot){ .device = i,
							.booked = look->review.cards[card].booked,
							.outside = look->review.cards[card].outside };
	}
	return place(&look->lease->site->inventory, spots, count, look->lease->ticket.count);
}

static bool take_guard(struct lease *lease, const struct device *device, uint64_t share)
{
	SCOPED_FD guard =
		guard_take(&lease->site->machine, device, share == WHOLE && device->kind == KIND_GPU);
	int *kept = guard >= 0 ? APPEND(lease->guards, lease->guard_count) : NULL;

	if (kept)
		*kept = move_fd(&guard);
	return guard != GUARD_TAKEN;
}

/* All or nothing. Returns the device that could not be had, or -1. */
static int take_locks(const struct look *look, const struct bitset *chosen)
{
	struct lease *lease = look->lease;

	FOR_EACH_BIT (i, chosen) {
		const struct card *card = &look->ledger->cards[device_card(look->ledger, device_at(look, i))];
		uint64_t share = ticket_share_of(&lease->ticket, card);

		if (share_take(lease->lock_fd, lease->ticket.parent, card->key, share) &&
		    (lease->ticket.parent != 0 || take_guard(lease, device_at(look, i), share)))
			continue;
		shares_drop(lease->lock_fd);
		while (lease->guard_count > 0)
			close_fd(&lease->guards[--lease->guard_count]);
		return i;
	}
	return -1;
}

static void record_grant(const struct look *look, const struct bitset *chosen)
{
	struct lease *lease = look->lease;
	struct ledger *ledger = look->ledger;
	bool as_foreseen = look->review.waiter_count > 1;
	bool contended = false;

	lease->devices = *chosen;
	lease->ticket.state = TICKET_HELD;
	lease->ticket.since = clock_calendar();
	lease->ticket.cards = (struct bitset){ 0 };
	FOR_EACH_BIT (i, chosen)
		bitset_add(&lease->ticket.cards, device_card(ledger, device_at(look, i)));
	FOR_EACH_BIT (c, &lease->ticket.cards)
		as_foreseen &= look->review.idle_for[c] == lease->slot;
	ledger_put_ticket(ledger, lease->slot, &lease->ticket);
	FOR_EACH_TICKET (other, ledger)
		contended = contended || (other->state == TICKET_WAITING && competes(&lease->ticket, other));
	if (contended) {
		ledger->header.round = queue_advance(ledger->header.round, lease->ticket.turn);
		ledger_put_header(ledger);
	}
	/* The review took it for granted already, so it stands unless other cards were chosen than it
	 * foresaw. */
	if (as_foreseen)
		review_wake(&look->review, ledger, lease->slot);
	else if (look->review.waiter_count > 1)
		review_and_wake(ledger, lease->ticket.parent);
}

static bool needs_reading(const struct look *look, const struct bitset *cards)
{
	FOR_EACH_BIT (c, cards)
		if (look->lease->ticket.parent == 0 && !cards_reading_is_fresh(&look->ledger->cards[c]))
			return look->may_read;
	return false;
}

/* Whether its place in the queue, or a card's idling, rests on a reading. If not, no driver is asked. */
static bool rests_on_readings(const struct look *look, struct outcome outcome)
{
	if (outcome.depth > 1)
		return false;
	FOR_EACH_BIT (c, &look->lease->ticket.cards)
		if (look->ledger->cards[c].outside > 0 && look->review.cards[c].booked < WHOLE)
			return true;
	return outcome.verdict == VERDICT_BLOCKED || !bitset_is_empty(&look->review.free);
}

static void keep_waiting(struct look *look, struct outcome outcome)
{
	struct lease *lease = look->lease;
	struct ticket *ticket = &lease->ticket;

	if (look->wants_reading) {
		ticket->flags |= TICKET_READING;
		ticket->due_at = deadline_after(2 * lease->site->discovery_time);
	} else {
		ticket->due_at = deadline_after(review_period(outcome.depth));
	}
	/* The bell is listening before the update ends, so no ring can be missed. */
	if (lease->bell < 0)
		lease->bell = ledger_open_bell(look->ledger, lease->slot);
	ledger_put_ticket(look->ledger, lease->slot, ticket);
	review_wake(&look->review, look->ledger, lease->slot);
}

/* Whether this process runs under a lease that it has not been keeping in mind. */
static bool learns_of_holder(const struct look *look)
{
	struct lease *lease = look->lease;
	const struct ticket *held =
		lease->order.may_overtake ? cards_lease_of(look->ledger, getpid(), -1) : NULL;
	pid_t holder = held && held->parent == lease->ticket.parent ? held->keeper : 0;

	if (holder == lease->ticket.holder)
		return false;
	lease->ticket.holder = holder;
	ledger_put_ticket(look->ledger, lease->slot, &lease->ticket);
	return true;
}

static enum lease_progress take_or_wait(struct look *look, struct error *error)
{
	struct lease *lease = look->lease;

	for (bool asked_holder = false;;) {
		if (!review_scope(&look->review, look->ledger, lease->ticket.parent, lease->slot))
			return fail_memory(error);

		struct outcome outcome = look->review.outcomes[lease->slot];

		if (outcome.verdict == VERDICT_WAIT && !asked_holder) {
			asked_holder = true;
			if (learns_of_holder(look))
				continue;
		}
		if (outcome.verdict != VERDICT_GO) {
			look->wants_reading =
				rests_on_readings(look, outcome) && needs_reading(look, &lease->ticket.cards);
			keep_waiting(look, outcome);
			return LEASE_WAITING;
		}

		struct bitset chosen = choose(look);

		look->wants_reading = needs_reading(look, &look->review.free);
		if (look->wants_reading || bitset_count(&chosen) < lease->ticket.count) {
			keep_waiting(look, (struct outcome){ 0 });
			return LEASE_WAITING;
		}

		int taken = take_locks(look, &chosen);

		if (taken < 0) {
			record_grant(look, &chosen);
			return LEASE_GRANTED;
		}
		bitset_add(&look->spurned, taken);
		probe_foreign(look, taken);
	}
}

static enum lease_progress look_once(struct look *look, struct error *error)
{
	if (ledger_begin(look->ledger, deadline_after(UPDATER_PATIENCE), error) < 0)
		return error->code == ERROR_BUSY ? LEASE_STALLED : LEASE_FAILED;

	enum lease_progress progress = join(look, error) < 0 ? LEASE_FAILED : take_or_wait(look, error);

	review_free(&look->review);
	return ledger_end(look->ledger, error) < 0 ? LEASE_FAILED : progress;
}

enum lease_progress lease_try(struct lease *lease, struct error *error)
{
	struct site *site = lease->site;
	SCOPED_INVENTORY reading = { 0 };
	/* A quick driver is asked at once. For a slow one, a first look has the others wait. */
	bool must_read = (lease->ticket.flags & TICKET_MUST_READ) && site->discovery_time < CLAIM_TIME / 4;

	for (int readings = 0;;) {
		struct look look = { .lease = lease,
				     .ledger = &site->ledger,
				     .reading = &site->inventory,
				     .read_at = site->discovered_at };

		if (must_read) {
			inventory_free(&reading);
			if (inventory_discover(&reading, &site->machine, 0, error) < 0)
				return LEASE_FAILED;
			look.reading = &reading;
			look.read_at = clock_now();
			site->discovery_time = look.read_at - reading.taken_at;
			readings++;
		}
		look.may_read = readings < MOST_READINGS && !lease->order.reshapes;

		enum lease_progress progress = look_once(&look, error);

		if (progress == LEASE_GRANTED)
			close_fd(&lease->bell);
		if (progress != LEASE_WAITING || !look.wants_reading)
			return progress;
		must_read = true;
	}
}

bool lease_is_due(struct lease *lease)
{
	struct ledger_header header;
	struct ticket shown;
	char rings[64];

	while (lease->bell >= 0 && read(lease->bell, rings, sizeof rings) == sizeof rings)
		continue;
	if (lease->slot < 0 || !ledger_peek(&lease->site->ledger, lease->slot, &header, &shown) ||
	    shown.id != lease->ticket.id)
		return true;
	lease->ticket.due_at = MIN(lease->ticket.due_at, shown.due_at);
	lease->ticket.flags |= shown.flags & TICKET_MUST_READ;
	return lease->ticket.due_at <= clock_now() || review_is_overdue(&header, lease->ticket.parent);
}

nanos lease_wake_at(const struct lease *lease)
{
	return MIN(lease->ticket.due_at, deadline_after(lease->bell >= 0 ? LONGEST_NAP : NAP_WITHOUT_BELL));
}
