#include "mig/cards.h"

#include "lease/status.h"
#include "vendor/vendors.h"

static void note_user(char *user, size_t size, const struct context *context, const struct device *device)
{
	SCOPED_TEXT holders = { 0 };

	describe_holders(&holders, context, device, false);
	/* A desktop does not make a card busy, but MIG mode cannot change while it has the card open. */
	if (holders.length == 0 && device->process_count > 0)
		text_printf(&holders, "pid %d", device->processes[0].pid);
	if (holders.length > 0 && !user[0])
		copy_string(user, size, text_string(&holders));
}

static void note_users(struct mig_card *card, const struct context *context)
{
	FOR_EACH_DEVICE (device, &context->inventory) {
		if (!pci_same(&device->pci, &card->pci))
			continue;
		if (device->partition == 0 && !card->layout.enabled)
			note_user(card->user, sizeof card->user, context, device);
		FOR_EACH_INSTANCE (each, &card->layout)
			if (mig_partition_is_in(device->partition, each->id))
				note_user(each->user, sizeof each->user, context, device);
	}
}

int mig_cards_read(struct mig_cards *cards, const struct context *context, struct error *error)
{
	if (cards_read(cards, context, error) < 0)
		return -1;
	for (size_t i = 0; i < cards->count; i++)
		note_users(&cards->items[i], context);
	return 0;
}

int mig_card_refresh(struct mig_card *card, const struct machine *machine, struct error *error)
{
	SCOPED_MIG_CARDS cards = { 0 };

	if (card->vendor->partitioner->read(machine, &cards, error) < 0)
		return -1;
	for (size_t i = 0; i < cards.count; i++) {
		if (pci_same(&cards.items[i].pci, &card->pci)) {
			*card = cards.items[i];
			return mig_layout_is_known(card)
				       ? 0
				       : fail(error, ERROR_SYSTEM, NULL, "%s", card->trouble);
		}
	}
	return fail(error, ERROR_SYSTEM, "see 'allot doctor'", "the driver no longer shows the card");
}
