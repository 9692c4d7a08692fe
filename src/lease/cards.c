#include "lease/cards.h"

#include "base/hash.h"
#include "base/process.h"
#include "lease/locks.h"
#include "lease/review.h"

#define READING_LIFE SECOND

static uint64_t board_key(const struct device *device)
{
	return hash_string(0, pci_known(&device->pci) ? device->pci.text : device->id);
}

uint64_t device_key(const struct device *device)
{
	return hash_mix(board_key(device), device->partition);
}

int device_card(const struct ledger *ledger, const struct device *device)
{
	return ledger_find_card(ledger, device_key(device));
}

static bool board_is_leased(const struct ledger *ledger, uint64_t board)
{
	FOR_EACH_LEASE (record, ledger)
		if (record->state == RECORD_HELD)
			FOR_EACH_BIT (c, &record->cards)
				if (ledger->cards[c].board == board)
					return true;
	return false;
}

static uint32_t flags_of(const struct device *device)
{
	return (device->integrated ? CARD_INTEGRATED : 0) | (device->indivisible ? CARD_INDIVISIBLE : 0);
}

int cards_enter(struct ledger *ledger, const struct machine *machine, const struct device *device)
{
	int index = device_card(ledger, device);

	if (index >= 0)
		return index;

	struct card card = {
		.key = device_key(device),
		.board = board_key(device),
		.memory = device->memory.total,
		.vendor = vendor_number(device->vendor),
		.runtime_index = device->vendor->group ? device->runtime_index : 0,
		.flags = flags_of(device),
	};

	/*
	 * Shared guards that a new ledger knows nothing of may be those of a deleted one, and do not say how
	 * much they hold. Their keepers get time to put them back.
	 */
	if (!board_is_leased(ledger, card.board) && sysfs_lock_is_taken(machine, device, true) &&
	    !sysfs_lock_is_taken(machine, device, false))
		card.doubted_at = clock_now();
	for (uint32_t c = 0; c < ledger->header.card_count; c++) {
		const struct card *sibling = &ledger->cards[c];

		if (sibling->board != card.board)
			continue;
		card.doubted_at = MAX(card.doubted_at, sibling->doubted_at);
		if (sibling->flags & CARD_RESHAPED) {
			card.flags |= CARD_RESHAPED | CARD_FAILED;
			card.released_at = MAX(card.released_at, sibling->released_at);
		}
	}
	COPY(card.id, device->id);
	return ledger_add_card(ledger, &card);
}

const struct lease_record *cards_lease_of(const struct ledger *ledger, pid_t pid, int card)
{
	uint64_t namespace = process_namespace();

	for (int depth = 0; pid > 0 && depth < DEEPEST_ANCESTRY; depth++, pid = process_parent(pid))
		FOR_EACH_LEASE (record, ledger)
			if (record->state == RECORD_HELD && record->pid_namespace == namespace &&
			    (record->keeper == pid || record->job == pid) &&
			    (card < 0 || bitset_has(&record->cards, card)))
				return record;
	return NULL;
}

struct outside_use cards_outside_use(const struct ledger *ledger, const struct device *device,
				     struct bitset *leased)
{
	int card = device_card(ledger, device);
	uint64_t booked = card < 0 ? 0 : ledger_booked(ledger, 0, card);

	*leased = (struct bitset){ 0 };
	for (size_t i = 0; booked > 0 && i < MIN(device->process_count, BITSET_SIZE); i++)
		if (cards_lease_of(ledger, device->processes[i].pid, card))
			bitset_add(leased, i);
	return judge_outside_use(device, leased, MIN(booked, WHOLE));
}

static const struct device *find_by_key(const struct inventory *inventory, uint64_t key)
{
	FOR_EACH_DEVICE (device, inventory)
		if (device_key(device) == key)
			return device;
	return NULL;
}

void cards_post_reading(struct ledger *ledger, const struct device *device, const struct inventory *reading,
			nanos read_at)
{
	int index = device_card(ledger, device);

	if (index < 0)
		return;

	struct card *card = &ledger->cards[index];
	const struct device *found = find_by_key(reading, card->key);
	const struct device *seen = found && device_is_usable(found) ? found : NULL;
	bool is_gone = found ? found->reason == REASON_PARTITIONED : device->kind == KIND_PARTITION;
	struct bitset leased;

	/* Somebody else's reading may be the later one. */
	if (card->read_at >= read_at && card->read_at <= clock_now())
		return;
	if ((card->flags & CARD_RESHAPED) && reading->taken_at < card->released_at &&
	    card->released_at <= clock_now())
		return;

	struct outside_use use = seen ? cards_outside_use(ledger, seen, &leased) : (struct outside_use){ 0 };

	card->flags = (card->flags & CARD_RESHAPED) | flags_of(device) | (is_gone ? CARD_GONE : 0) |
		      (seen ? 0 : CARD_FAILED) | (use.share && !use.busy ? CARD_HOST_USE : 0);
	card->outside = use.share;
	/* A reading that began before a lease ended may have caught that lease's own processes. */
	card->read_at =
		card->outside > 0 && reading->taken_at < card->released_at && card->released_at <= clock_now()
			? 0
			: read_at;
	if (seen && (seen->uuid[0] || !card->id[0]))
		COPY(card->id, seen->id);
	if (seen && seen->memory.total != UNKNOWN &&
	    (card->memory == UNKNOWN || ledger_booked(ledger, 0, index) == 0))
		card->memory = seen->memory.total;
	ledger_put_card(ledger, index);
}

void cards_forget_reading(struct ledger *ledger, const struct device *device)
{
	int index = device_card(ledger, device);

	ledger->cards[index].flags &= ~CARD_FAILED;
	ledger->cards[index].read_at = 0;
	ledger_put_card(ledger, index);
}

bool cards_outdate(const struct ledger *ledger, const struct device *device, nanos seen_at)
{
	const struct card *card = &ledger->cards[device_card(ledger, device)];

	if (card->read_at <= seen_at || card->read_at > clock_now())
		return false;
	/* A new partition can have an old one's number, but has another UUID. */
	if (!(card->flags & CARD_FAILED))
		return device->kind == KIND_PARTITION && device->uuid[0] && !equal(card->id, device->id);
	return card->flags & CARD_GONE;
}

bool cards_reading_is_fresh(const struct card *card)
{
	nanos now = clock_now();

	return card->read_at != 0 && card->read_at <= now && card->read_at > now - READING_LIFE;
}

uint64_t cards_foreign_share(const struct ledger *ledger, const struct machine *machine,
			     const struct device *device)
{
	int card = device_card(ledger, device);
	uint64_t booked = card < 0 ? 0 : ledger_booked(ledger, 0, card);
	uint64_t locked = ledger->fd < 0 ? 0 : share_locked(ledger, 0, device_key(device));

	if (locked > booked)
		return locked - booked;
	if (board_is_leased(ledger, board_key(device)))
		return 0;
	if (sysfs_lock_is_taken(machine, device, false))
		return WHOLE;
	/* Shares of unknown size: enough to keep the whole card from being had. */
	return device->kind == KIND_GPU && sysfs_lock_is_taken(machine, device, true);
}
