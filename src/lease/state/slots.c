#include "lease/state/slots.h"

#include "lease/state/details.h"
#include "lease/state/devices.h"

/* A whole card has none of these details, so it costs no read. */
static void get(const struct ledger *ledger, int index, enum details_tag tag, void *value, size_t size)
{
	memset(value, 0, size);
	if (!device_record_is_partition(&ledger->devices[index]))
		return;

	struct details details = details_of_device(ledger, index);

	details_get(&details, tag, value, size);
}

static void set(struct ledger *ledger, int index, enum details_tag tag, const void *value, size_t size)
{
	struct details details = details_of_device(ledger, index);

	details_set(&details, tag, value, size);
	details_write(ledger, &details);
}

struct noted_slots slots_of(const struct ledger *ledger, int index)
{
	struct noted_slots noted;

	get(ledger, index, DETAIL_SLOTS, &noted, sizeof noted);
	return noted;
}

void slots_note(struct ledger *ledger, int index, struct noted_slots slots)
{
	struct noted_slots before = slots_of(ledger, index);
	bool is_outdated = slots.read_at < before.read_at && before.read_at <= clock_now();

	if (!is_outdated && device_record_is_partition(&ledger->devices[index]) &&
	    memcmp(&slots, &before, sizeof slots) != 0)
		set(ledger, index, DETAIL_SLOTS, &slots, sizeof slots);
}

uint64_t slots_held(const struct ledger *ledger, uint64_t card)
{
	uint64_t slots = 0;

	FOR_EACH_LEASE (record, ledger)
		if (record->state == RECORD_HELD)
			FOR_EACH_BIT (d, &record->devices)
				slots |= ledger->devices[d].card == card ? slots_of(ledger, d).slots : 0;
	return slots;
}

uint64_t fraction_of(const struct ledger *ledger, int index)
{
	uint64_t fraction;

	get(ledger, index, DETAIL_FRACTION, &fraction, sizeof fraction);
	return MIN(fraction, WHOLE);
}

/* It is rounded down, so that a card's slices together are within a limit of one card. */
void fraction_note(struct ledger *ledger, int index, double of_card)
{
	uint64_t fraction = (uint64_t)(of_card * WHOLE);

	if (fraction != fraction_of(ledger, index))
		set(ledger, index, DETAIL_FRACTION, &fraction, sizeof fraction);
}

void slots_apply(struct queue_device *device, const struct ledger *ledger, int index)
{
	struct noted_slots noted = slots_of(ledger, index);

	device->fraction = fraction_of(ledger, index);
	device->slice.card = ledger->devices[index].card;
	device->slice.slots = noted.slots;
	device->slice.rank = noted.rank;
	device->slice.is_placement = noted.is_placement;
}
