#include "lease/state/estimates.h"

#include "lease/state/details.h"
#include "lease/state/samples.h"

/* Different people's containers all run as root. */
uint64_t estimate_owner(const struct lease_record *record)
{
	return record->uid ?: UINT64_C(1) << 32 | (uint32_t)record->pid_namespace;
}

bool estimate_of(struct estimate *estimate, const struct ledger *ledger, const struct lease_record *record)
{
	struct details details = details_of_lease(ledger, ledger_slot(ledger, record), record->id);

	return details_get(&details, DETAIL_ESTIMATE, estimate, sizeof *estimate) > 0;
}

static struct bitset read_slots(const struct ledger *ledger)
{
	struct details details = details_of_queue(ledger);
	struct bitset slots;

	details_get(&details, DETAIL_PACKED_SLOTS, &slots, sizeof slots);
	return slots;
}

static void write_slots(struct ledger *ledger, const struct bitset *slots)
{
	struct details details = details_of_queue(ledger);

	details_set(&details, DETAIL_PACKED_SLOTS, slots, sizeof *slots);
	details_write(ledger, &details);
}

void estimates_note_slot(struct ledger *ledger, int slot)
{
	struct bitset slots = read_slots(ledger);

	bitset_add(&slots, slot);
	write_slots(ledger, &slots);
}

/* A slot that has since gone to another kind of lease leaves the set. */
static bool packed_estimate_of(struct estimate *estimate, const struct ledger *ledger, struct bitset *slots,
			       int slot)
{
	if (!bitset_has(slots, slot))
		return false;
	if (estimate_of(estimate, ledger, &ledger->leases[slot]) && estimate->kind != ESTIMATE_ALONE)
		return true;
	bitset_remove(slots, slot);
	return false;
}

static void add_holder(struct schedule *schedule, struct packed_card *cards, const struct ledger *ledger,
		       struct bitset *slots, const struct lease_record *record, nanos now)
{
	struct estimate estimate;
	bool is_packed = packed_estimate_of(&estimate, ledger, slots, ledger_slot(ledger, record));
	struct usage usage = is_packed ? usage_of(ledger, record) : (struct usage){ 0 };

	FOR_EACH_BIT (d, &record->devices) {
		cards[d].is_blind |= !is_packed;
		if (!is_packed)
			continue;
		cards[d].memory = ledger->devices[d].memory;
		packed_card_add(&cards[d], &estimate, &usage, now);
		schedule->devices[d].packed.owner = estimate_owner(record);
	}
}

static void apply_to_devices(struct schedule *schedule, const struct ledger *ledger, struct bitset *slots,
			     uint32_t scope, nanos now)
{
	SCOPED_MEMORY struct packed_card *cards = calloc(schedule->device_count + 1, sizeof *cards);

	FOR_EACH_LEASE (record, ledger)
		if (cards && record->state == RECORD_HELD && record->parent == scope)
			add_holder(schedule, cards, ledger, slots, record, now);
	for (size_t d = 0; cards && d < schedule->device_count; d++) {
		struct queue_device *device = &schedule->devices[d];

		if (!device->packed.owner || device->memory == UNKNOWN || device->memory == 0 ||
		    device->integrated || device->indivisible || device->host_use > 0)
			continue;
		device->packed.room = share_of_memory(packed_card_room(&cards[d]), device->memory);
		device->packed.takes_more = packed_card_takes_more(&cards[d]);
	}
}

void estimates_apply(struct schedule *schedule, struct ledger *ledger, uint32_t scope, nanos now)
{
	const struct bitset noted = read_slots(ledger);
	struct bitset slots = noted;
	struct estimate estimate;

	if (bitset_is_empty(&slots))
		return;
	apply_to_devices(schedule, ledger, &slots, scope, now);
	for (struct waiter *each = schedule->waiters; each < schedule->waiters + schedule->waiter_count;
	     each++) {
		if (!packed_estimate_of(&estimate, ledger, &slots, each->slot))
			continue;
		each->request.packing_owner = estimate_owner(&ledger->leases[each->slot]);
		each->request.guess = packing_booking(&estimate, NULL);
	}
	if (ledger->updating && !bitset_equals(&slots, &noted))
		write_slots(ledger, &slots);
}
