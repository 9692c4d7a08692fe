/* CUDA's numbering: the accessible cards, ordered by CUDA_DEVICE_ORDER, picked by CUDA_VISIBLE_DEVICES. */
#include "cuda/session.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	UUID_DIGITS = 32,
};

static bool reaches_mps_daemon(const struct machine *machine)
{
	char path[2 * FOLDER_SIZE];

	snprintf(path, sizeof path, "%s/..%s/control", machine->dev,
		 getenv("CUDA_MPS_PIPE_DIRECTORY") ?: "/tmp/nvidia-mps");
	return access(path, W_OK) == 0;
}

static void list_accessible(const struct machine *machine, struct card_list *list)
{
	const char *order = getenv("CUDA_DEVICE_ORDER");
	bool fastest_first = !order || strcmp(order, "PCI_BUS_ID") != 0;

	list->count = 0;
	for (unsigned i = 0; i < machine->card_count; i++) {
		const struct card *card = &machine->cards[i];

		if (card->off_the_bus || machine_card_error(machine, card) != 0 ||
		    (card->outside_mps && reaches_mps_daemon(machine)))
			continue;

		unsigned place = list->count++;

		for (; fastest_first && place > 0 && list->cards[place - 1]->speed < card->speed; place--)
			list->cards[place] = list->cards[place - 1];
		list->cards[place] = card;
	}
}

static bool is_uuid(const char *entry)
{
	return strncmp(entry, "GPU-", 4) == 0 || strncmp(entry, "MIG-", 4) == 0;
}

static bool has_partitions(const struct machine *machine, const struct card *card)
{
	for (unsigned i = 0; i < machine->partition_count; i++)
		if (machine->partitions[i].parent == card)
			return true;
	return false;
}

/* A card in MIG mode that has no instance takes no index. */
static const struct card *named_by_index(const struct machine *machine, const struct card_list *accessible,
					 const char *entry)
{
	char *end;
	long index = strtol(entry, &end, 10);

	for (unsigned i = 0; end != entry && i < accessible->count; i++)
		if ((!accessible->cards[i]->mig || has_partitions(machine, accessible->cards[i])) &&
		    index-- == 0)
			return accessible->cards[i];
	return NULL;
}

/* Copies the first 32 characters after the prefix, less dashes. */
static void take_digits(char digits[UUID_DIGITS + 1], const char *entry)
{
	unsigned count = 0;

	for (const char *at = entry + 4; *at && *at != ',' && count < UUID_DIGITS; at++)
		if (*at != '-')
			digits[count++] = *at;
	digits[count] = '\0';
}

static const struct card *named_by_uuid(const struct card_list *accessible, const char *entry)
{
	const struct card *found = NULL;
	char wanted[UUID_DIGITS + 1];
	char own[UUID_DIGITS + 1];

	if (!is_uuid(entry))
		return NULL;
	take_digits(wanted, entry);
	for (unsigned i = 0; i < accessible->count; i++) {
		take_digits(own, accessible->cards[i]->uuid);
		if (strncmp(own, wanted, strlen(wanted)) != 0)
			continue;
		if (found)
			return NULL;
		found = accessible->cards[i];
	}
	return found;
}

/* Adds the card if it is whole, and else the first so many of its partitions that this process may use. */
static void add_devices(struct card_list *list, const struct machine *machine, const struct card *card,
			unsigned most)
{
	if (!card->mig)
		list->cards[list->count++] = card;
	for (const struct card *each = machine->partitions;
	     each < machine->partitions + machine->partition_count; each++) {
		if (most > 0 && each->parent == card && mig_is_granted(machine, each)) {
			list->cards[list->count++] = each;
			most--;
		}
	}
}

static void list_devices(const struct machine *machine, const struct card_list *accessible,
			 struct card_list *devices)
{
	devices->count = 0;
	for (unsigned i = 0; i < accessible->count; i++)
		add_devices(devices, machine, accessible->cards[i], MAX_PARTITIONS);
}

static const struct card *named_partition(const struct machine *machine, const struct card_list *accessible,
					  const char *entry)
{
	struct card_list devices;
	const char *ids = entry + strcspn(entry, "/,");
	char parent[TEXT_SIZE];
	char own[32];

	list_devices(machine, accessible, &devices);
	if (*ids != '/')
		return named_by_uuid(&devices, entry) ?: named_by_uuid(accessible, entry);
	snprintf(parent, sizeof parent, "%.*s", (int)(ids - entry - 4), entry + 4);
	for (unsigned i = 0; i < devices.count; i++) {
		const struct card *each = devices.cards[i];
		int length = snprintf(own, sizeof own, "/%u/%u", each->instance, each->compute);

		if (each->parent && each->parent == named_by_uuid(accessible, parent) &&
		    strncmp(ids, own, length) == 0 && strchr(",", ids[length]))
			return each;
	}
	return NULL;
}

/* One partition of each GPU instance. Before R570 only the first of all, and then no whole card. */
static void keep_enumerable(const struct machine *machine, struct card_list *visible)
{
	unsigned kept = 0;

	for (unsigned i = 0; i < visible->count; i++) {
		const struct card *each = visible->cards[i];
		bool is_second = false;

		if (each->parent && strtol(machine->driver_version, NULL, 10) < 570) {
			*visible = (struct card_list){ { each }, 1 };
			return;
		}
		for (unsigned k = 0; each->parent && k < kept; k++)
			is_second |= visible->cards[k]->parent == each->parent &&
				     visible->cards[k]->instance == each->instance;
		if (!is_second)
			visible->cards[kept++] = each;
	}
	visible->count = kept;
}

static const char *next_entry(const char *entry)
{
	const char *comma = strchr(entry, ',');

	return comma ? comma + 1 : NULL;
}

/* An invalid entry ends the list, but a duplicate voids it: false. */
static bool apply_mask(const struct machine *machine, const struct card_list *accessible, const char *mask,
		       struct card_list *visible)
{
	visible->count = 0;
	for (const char *entry = mask; entry; entry = next_entry(entry)) {
		const struct card *card = !is_uuid(mask)    ? named_by_index(machine, accessible, entry)
					  : entry[0] == 'M' ? named_partition(machine, accessible, entry)
							    : named_by_uuid(accessible, entry);
		unsigned earlier = visible->count;

		if (!card)
			break;
		add_devices(visible, machine, card, 1);
		for (unsigned i = 0; i < earlier && visible->count > earlier; i++)
			if (visible->cards[i] == visible->cards[earlier])
				return false;
	}
	return true;
}

int find_visible(const struct machine *machine, struct card_list *visible)
{
	const char *mask = getenv("CUDA_VISIBLE_DEVICES");
	struct card_list accessible;

	list_accessible(machine, &accessible);
	if (!mask)
		list_devices(machine, &accessible, visible);
	else if (!apply_mask(machine, &accessible, mask, visible))
		return DRV_ERROR_INVALID_DEVICE;
	keep_enumerable(machine, visible);
	return visible->count > 0 ? DRV_SUCCESS : DRV_ERROR_NO_DEVICE;
}
