#include "mig/cards.h"

#include <stdio.h>

#include "base/scan.h"
#include "lease/status.h"
#include "vendor/vendors.h"

static void note_user(char *user, size_t size, const struct context *context, const struct device *device)
{
	SCOPED_TEXT holders = { 0 };

	describe_holders(&holders, context, device, false);
	/*
	 * A desktop does not make a card busy, but MIG mode cannot change while the desktop has the card
	 * open.
	 */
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
		for (struct mig_instance *each = card->layout.instances;
		     each < card->layout.instances + card->layout.count; each++)
			if (mig_partition_is_in(device->partition, each->id))
				note_user(each->user, sizeof each->user, context, device);
	}
}

static bool has_card(const struct inventory *inventory, const struct vendor *vendor,
		     const struct pci_address *address)
{
	FOR_EACH_DEVICE (device, inventory)
		if (device->vendor == vendor && (!address || pci_same(&device->pci, address)))
			return true;
	return false;
}

int mig_cards_read(struct mig_cards *cards, const struct context *context, struct error *error)
{
	size_t kept = 0;

	FOR_EACH_VENDOR (v)
		if (vendors[v]->partitioner && has_card(&context->inventory, vendors[v], NULL) &&
		    vendors[v]->partitioner->read(&context->machine, cards, error) < 0)
			return -1;
	/*
	 * Under a sysroot the library may be the real one. Its cards are not in the simulated machine, and
	 * must not be changed.
	 */
	for (size_t i = 0; i < cards->count; i++)
		if (!pci_known(&cards->items[i].pci) ||
		    has_card(&context->inventory, cards->items[i].vendor, &cards->items[i].pci))
			cards->items[kept++] = cards->items[i];
	cards->count = kept;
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

static struct bitset cards_named(const struct mig_cards *cards, const struct context *context,
				 const char *name)
{
	const struct device *device = inventory_find(&context->inventory, name);
	struct pci_address address = device && device->partition == 0 ? device->pci : pci_parse(name);
	struct bitset named = bitset_from_list(name);

	for (size_t i = 0; i < cards->count; i++)
		if (equal(name, "all") || pci_same(&address, &cards->items[i].pci))
			bitset_add(&named, i);
	return named;
}

int mig_cards_choose(const struct mig_cards *cards, const struct context *context, const char *list,
		     struct bitset *chosen, struct error *error)
{
	*chosen = (struct bitset){ 0 };
	for (const char *rest = list ?: "all"; rest; rest = scan_next_item(rest)) {
		char name[128];

		snprintf(name, sizeof name, "%.*s", (int)strcspn(rest, ","), rest);

		struct bitset named = cards_named(cards, context, name);

		if (bitset_is_empty(&named) ||
		    (cards->count < BITSET_SIZE && bitset_next(&named, (int)cards->count) >= 0))
			return fail(error, ERROR_INPUT,
				    "give 'all', or whole cards as 'allot mig show' numbers them",
				    "--device: '%s' is not among this machine's %zu card%s", name,
				    cards->count, plural(cards->count));
		bitset_unite(chosen, &named);
	}
	return 0;
}
