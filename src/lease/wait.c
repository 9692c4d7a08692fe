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
	return &look->lease->context->inventory.devices[index];
}

static bool competes(const struct lease_record *own, const struct lease_record *other)
{
	return other->id != own->id && other->parent == own->parent &&
	       bitset_intersects(&own->cards, &other->cards);
}

/* A turn only ever moves forward: when the user's earlier waiters have left without being served. */
static uint64_t find_turn(const struct ledger *ledger, const struct lease_record *own)
{
	uint64_t present = own->turn ?: UINT64_MAX;
	struct standing standing = { .round = ledger->header.round, .holding = own->turn != 0 };

	FOR_EACH_LEASE (other, ledger) {
		if (other->uid != own->uid || !competes(own, other))
			continue;
		if (other->state == RECORD_HELD)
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
	uint64_t foreign = cards_foreign_share(look->ledger, &look->lease->context->machine, device);

	if (look->lease->record.parent == 0 && look->ledger->cards[card].foreign != foreign) {
		look->ledger->cards[card].foreign = foreign;
		ledger_put_card(look->ledger, card);
	}
}

static int settle(struct look *look, struct error *error)
{
	struct lease *lease = look->lease;

	lease->record.count = lease->order.request->count;
	if (!lease->order.reshapes && lease_resolve(lease->context, lease->order.request, &look->devices,
						    &lease->record.count, error) < 0)
		return -1;
	return lease_enter(lease, &look->devices, error);
}

static void post_readings(const struct look *look)
{
	FOR_EACH_BIT (i, &look->devices) {
		if (look->lease->order.reshapes)
			cards_forget_reading(look->ledger, device_at(look, i));
		else if (look->lease->record.parent == 0)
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
		if (lease->record.parent == 0 &&
		    cards_outdate(look->ledger, device_at(look, i), lease->context->discovered_at))
			bitset_add(&outdated, i);
	if (bitset_is_empty(&outdated))
		return 0;
	bitset_subtract(&look->devices, &outdated);
	if (bitset_count(&look->devices) < lease->record.count)
		return fail(error, ERROR_SYSTEM, "start it again, so that it finds the new devices",
			    "the devices that it could use have been repartitioned since it started");
	return settle(look, error);
}

static int join(struct look *look, struct error *error)
{
	struct lease *lease = look->lease;
	struct ledger *ledger = look->ledger;
	struct lease_record *record = &lease->record;

	review_drop_dead(ledger, false);

	const struct lease_record *enclosing = lease->order.reshapes ? NULL : lease_enclosing(ledger);

	record->parent = enclosing ? enclosing->id : 0;
	look->devices = lease->order.candidates;
	if (settle(look, error) < 0)
		return -1;
	post_readings(look);
	if (drop_outdated(look, error) < 0)
		return -1;
	record->state = RECORD_WAITING;
	record->flags &= ~(RECORD_READING | RECORD_MUST_READ);
	record->turn = find_turn(ledger, record);
	record->due_at = clock_now();
	ledger_put_ticket(ledger, lease->slot, record);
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
	return place(&look->lease->context->inventory, spots, count, look->lease->record.count);
}

static bool take_guard(struct lease *lease, const struct device *device, uint64_t share)
{
	SCOPED_FD sysfs_lock =
		sysfs_lock_take(&lease->context->machine, device, share == WHOLE && device->kind == KIND_GPU);
	int *kept = sysfs_lock >= 0 ? APPEND(lease->sysfs_locks, lease->sysfs_lock_count) : NULL;

	if (kept)
		*kept = move_fd(&sysfs_lock);
	return sysfs_lock != SYSFS_LOCK_TAKEN;
}

/* All or nothing. Returns the device that could not be had, or -1. */
static int take_locks(const struct look *look, const struct bitset *chosen)
{
	struct lease *lease = look->lease;

	FOR_EACH_BIT (i, chosen) {
		const struct card *card = &look->ledger->cards[device_card(look->ledger, device_at(look, i))];
		uint64_t share = ticket_share_of(&lease->record, card);

		if (share_take(lease->lock_fd, lease->record.parent, card->key, share) &&
		    (lease->record.parent != 0 || take_guard(lease, device_at(look, i), share)))
			continue;
		shares_drop(lease->lock_fd);
		while (lease->sysfs_lock_count > 0)
			close_fd(&lease->sysfs_locks[--lease->sysfs_lock_count]);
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
	lease->record.state = RECORD_HELD;
	lease->record.since = clock_calendar();
	lease->record.cards = (struct bitset){ 0 };
	FOR_EACH_BIT (i, chosen)
		bitset_add(&lease->record.cards, device_card(ledger, device_at(look, i)));
	FOR_EACH_BIT (c, &lease->record.cards)
		as_foreseen &= look->review.idle_for[c] == lease->slot;
	ledger_put_ticket(ledger, lease->slot, &lease->record);
	FOR_EACH_LEASE (other, ledger)
		contended = contended || (other->state == RECORD_WAITING && competes(&lease->record, other));
	if (contended) {
		ledger->header.round = queue_advance(ledger->header.round, lease->record.turn);
		ledger_put_header(ledger);
	}
	/* The review took it for granted already, so it stands unless other cards were chosen than it
	 * foresaw. */
	if (as_foreseen)
		review_wake(&look->review, ledger, lease->slot);
	else if (look->review.waiter_count > 1)
		review_and_wake(ledger, lease->record.parent);
}

static bool needs_reading(const struct look *look, const struct bitset *cards)
{
	FOR_EACH_BIT (c, cards)
		if (look->lease->record.parent == 0 && !cards_reading_is_fresh(&look->ledger->cards[c]))
			return look->may_read;
	return false;
}

/* Whether its place in the queue, or a card's idling, rests on a reading. If not, no driver is asked. */
static bool rests_on_readings(const struct look *look, struct outcome outcome)
{
	if (outcome.depth > 1)
		return false;
	FOR_EACH_BIT (c, &look->lease->record.cards)
		if (look->ledger->cards[c].outside > 0 && look->review.cards[c].booked < WHOLE)
			return true;
	return outcome.verdict == VERDICT_BLOCKED || !bitset_is_empty(&look->review.free);
}

static void keep_waiting(struct look *look, struct outcome outcome)
{
	struct lease *lease = look->lease;
	struct lease_record *record = &lease->record;

	if (look->wants_reading) {
		record->flags |= RECORD_READING;
		record->due_at = deadline_after(2 * lease->context->discovery_time);
	} else {
		record->due_at = deadline_after(review_period(outcome.depth));
	}
	/* The bell is listening before the update ends, so no ring can be missed. */
	if (lease->wake_fd < 0)
		lease->wake_fd = ledger_open_wake_fd(look->ledger, lease->slot);
	ledger_put_ticket(look->ledger, lease->slot, record);
	review_wake(&look->review, look->ledger, lease->slot);
}

/* Whether this process runs under a lease that it has not been keeping in mind. */
static bool learns_of_holder(const struct look *look)
{
	struct lease *lease = look->lease;
	const struct lease_record *held =
		lease->order.may_overtake ? cards_lease_of(look->ledger, getpid(), -1) : NULL;
	pid_t holder = held && held->parent == lease->record.parent ? held->keeper : 0;

	if (holder == lease->record.holder)
		return false;
	lease->record.holder = holder;
	ledger_put_ticket(look->ledger, lease->slot, &lease->record);
	return true;
}

static enum lease_progress take_or_wait(struct look *look, struct error *error)
{
	struct lease *lease = look->lease;

	for (bool asked_holder = false;;) {
		if (!review_scope(&look->review, look->ledger, lease->record.parent, lease->slot))
			return fail_memory(error);

		struct outcome outcome = look->review.outcomes[lease->slot];

		if (outcome.verdict == VERDICT_WAIT && !asked_holder) {
			asked_holder = true;
			if (learns_of_holder(look))
				continue;
		}
		if (outcome.verdict != VERDICT_GO) {
			look->wants_reading =
				rests_on_readings(look, outcome) && needs_reading(look, &lease->record.cards);
			keep_waiting(look, outcome);
			return LEASE_WAITING;
		}

		struct bitset chosen = choose(look);

		look->wants_reading = needs_reading(look, &look->review.free);
		if (look->wants_reading || bitset_count(&chosen) < lease->record.count) {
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
	struct context *context = lease->context;
	SCOPED_INVENTORY reading = { 0 };
	/* A quick driver is asked at once. For a slow one, a first look has the others wait. */
	bool must_read = (lease->record.flags & RECORD_MUST_READ) && context->discovery_time < CLAIM_TIME / 4;

	for (int readings = 0;;) {
		struct look look = { .lease = lease,
				     .ledger = &context->ledger,
				     .reading = &context->inventory,
				     .read_at = context->discovered_at };

		if (must_read) {
			inventory_free(&reading);
			if (inventory_discover(&reading, &context->machine, 0, error) < 0)
				return LEASE_FAILED;
			look.reading = &reading;
			look.read_at = clock_now();
			context->discovery_time = look.read_at - reading.taken_at;
			readings++;
		}
		look.may_read = readings < MOST_READINGS && !lease->order.reshapes;

		enum lease_progress progress = look_once(&look, error);

		if (progress == LEASE_GRANTED)
			close_fd(&lease->wake_fd);
		if (progress != LEASE_WAITING || !look.wants_reading)
			return progress;
		must_read = true;
	}
}

bool lease_is_due(struct lease *lease)
{
	struct ledger_header header;
	struct lease_record shown;
	char rings[64];

	while (lease->wake_fd >= 0 && read(lease->wake_fd, rings, sizeof rings) == sizeof rings)
		continue;
	if (lease->slot < 0 || !ledger_peek(&lease->context->ledger, lease->slot, &header, &shown) ||
	    shown.id != lease->record.id)
		return true;
	lease->record.due_at = MIN(lease->record.due_at, shown.due_at);
	lease->record.flags |= shown.flags & RECORD_MUST_READ;
	return lease->record.due_at <= clock_now() || review_is_overdue(&header, lease->record.parent);
}

nanos lease_wake_at(const struct lease *lease)
{
	return MIN(lease->record.due_at,
		   deadline_after(lease->wake_fd >= 0 ? LONGEST_NAP : NAP_WITHOUT_BELL));
}
