#include "lease/holders.h"

#include <stdio.h>

#include "base/process.h"
#include "lease/cards.h"
#include "lease/review.h"

#define MOST_DEVICES_NAMED 8

int holders_read(struct context *context, struct error *error)
{
	if (ledger_read(&context->ledger, error) < 0)
		return -1;
	review_drop_dead(&context->ledger, true);
	return 0;
}

pid_t local_pid(const struct context *context, pid_t pid)
{
	return machine_is_recording(&context->machine) ? 0 : pid;
}

static const struct device *device_of(const struct context *context, int card)
{
	FOR_EACH_DEVICE (device, &context->inventory)
		if (device_key(device) == context->ledger.cards[card].key)
			return device;
	return NULL;
}

const char *card_id(const struct context *context, int card)
{
	const struct device *device = device_of(context, card);

	return device ? device->id : context->ledger.cards[card].id;
}

void describe_card(struct text *out, const struct context *context, int card)
{
	const struct device *device = device_of(context, card);

	if (device && device_is_usable(device))
		text_printf(out, "%d", device->index);
	else
		text_add(out, card_id(context, card));
}

static void describe_leases(struct text *out, const struct ledger *ledger, int card, uint32_t scope,
			    bool in_full)
{
	FOR_EACH_LEASE (record, ledger) {
		if (record->state != RECORD_HELD || record->parent != scope ||
		    !bitset_has(&record->cards, card))
			continue;

		uint64_t share = ticket_share_of(record, &ledger->cards[card]);

		text_separate(out, ", ");
		text_add(out, user_name(record->uid).text);
		if (share < WHOLE)
			text_printf(out, " %.3g", (double)share / WHOLE);
		if (in_full)
			text_printf(out, " (lease " LEASE_ID ", pid %d, %.40s)", record->id, record->launcher,
				    record->command);
	}
}

static void describe_outsiders(struct text *out, const struct context *context, const struct device *device)
{
	struct bitset leased;
	struct outside_use use = cards_outside_use(&context->ledger, device, &leased);

	for (size_t i = 0; i < MIN(device->process_count, BITSET_SIZE); i++) {
		const struct device_process *process = &device->processes[i];
		struct label user = user_name(process_owner(local_pid(context, process->pid)));

		if (process->computes && !bitset_has(&leased, i)) {
			text_separate(out, ", ");
			text_printf(out, "outside pid %d%s%s", process->pid, user.text[0] ? " of " : "",
				    user.text);
		}
	}
	if (use.unexplained) {
		text_separate(out, ", ");
		text_printf(out, "outside use of %s", format_size(use.unexplained).text);
	}
}

void describe_holders(struct text *out, const struct context *context, const struct device *device,
		      bool in_full)
{
	const struct ledger *ledger = &context->ledger;
	const struct lease_record *enclosing = lease_enclosing(ledger);
	int card = device_card(ledger, device);
	SCOPED_TEXT holders = { 0 };

	if (card >= 0)
		describe_leases(&holders, ledger, card, in_full && enclosing ? enclosing->id : 0, in_full);
	describe_outsiders(&holders, context, device);
	if (holders.length == 0 && cards_foreign_share(ledger, &context->machine, device))
		text_add(&holders,
			 in_full ? "a lease that this state folder has no record of" : "an unrecorded lease");
	text_add(out, text_string(&holders));
}

static void describe_obstacle(struct text *out, const struct lease *lease, const struct device *device)
{
	const struct context *context = lease->context;
	int c = device_card(&context->ledger, device);
	size_t before = out->length;

	describe_holders(out, context, device, true);
	if (c < 0 || out->length > before)
		return;
	/* The ledger may have a later reading than this process's own. */
	if (context->ledger.cards[c].flags & CARD_FAILED)
		text_add(out, "no longer usable");
	else if ((context->ledger.cards[c].flags & CARD_HOST_USE) && lease->record.memory)
		text_printf(out, "the host uses %s of its memory",
			    format_size(memory_of_share(context->ledger.cards[c].outside,
							context->ledger.cards[c].memory))
				    .text);
	else if (context->ledger.cards[c].outside && !(context->ledger.cards[c].flags & CARD_HOST_USE))
		text_add(out, "outside use");
	else if (card_is_doubted(&context->ledger.cards[c], clock_now()))
		text_add(out, "perhaps held by jobs whose records were lost, which get two seconds to put "
			      "them back");
}

void describe_wait(struct text *out, const struct lease *lease)
{
	const struct context *context = lease->context;
	const struct lease_record *own = &lease->record;
	size_t named = 0;
	size_t ahead = 0;

	describe_amount(out, own->count, own->share, own->memory);
	FOR_EACH_BIT (i, &lease->order.candidates) {
		SCOPED_TEXT obstacle = { 0 };

		describe_obstacle(&obstacle, lease, &context->inventory.devices[i]);
		if (obstacle.length > 0 && named++ < MOST_DEVICES_NAMED)
			text_printf(out, "; GPU %d: %s", i, text_string(&obstacle));
	}
	if (named > MOST_DEVICES_NAMED)
		text_printf(out, "; and %zu more", named - MOST_DEVICES_NAMED);
	FOR_EACH_LEASE (other, &context->ledger)
		ahead += other->state == RECORD_WAITING && other->parent == own->parent &&
			 ticket_order(other, own) < 0 && bitset_intersects(&other->cards, &own->cards);
	if (ahead > 0)
		text_printf(out, "; %zu ahead in the queue", ahead);
}

struct label lease_id_label(uint32_t id)
{
	struct label label = { "" };

	if (id != 0)
		snprintf(label.text, sizeof label.text, LEASE_ID, id);
	return label;
}
