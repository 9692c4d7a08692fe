#include "policy/device_list.h"

#include "vendor/vendors.h"

static struct bitset units_of(const char *node_id, const struct inventory *inventory)
{
	struct bitset units = { 0 };

	for (size_t i = 0; i < inventory->count; i++) {
		const struct device *device = &inventory->devices[i];

		if (vendor_is_declared(device->vendor) && device->partition && equal(device->parent, node_id))
			bitset_add(&units, i);
	}
	return units;
}

static int add_named(struct bitset *named, const char *entry, const struct inventory *inventory,
		     struct error *error)
{
	const struct device *match = inventory_find(inventory, entry);
	struct bitset indices = bitset_from_list(entry);
	struct bitset units = units_of(entry, inventory);
	size_t matches = match ? 1 : 0;

	if (!bitset_is_empty(&indices)) {
		int beyond =
			inventory->usable < BITSET_SIZE ? bitset_next(&indices, (int)inventory->usable) : -1;

		if (beyond >= 0)
			return fail(error, ERROR_IMPOSSIBLE, NULL, "no usable device has index %d", beyond);
		bitset_unite(named, &indices);
		return 0;
	}
	if (!bitset_is_empty(&units)) {
		bitset_unite(named, &units);
		return 0;
	}
	/* The id of a declared device is never shortened: widget-1 is not widget-10. */
	for (size_t i = 0, exact = matches; !exact && *entry && i < inventory->count; i++) {
		if (after_prefix(inventory->devices[i].id, entry) &&
		    !vendor_is_declared(inventory->devices[i].vendor)) {
			match = &inventory->devices[i];
			matches++;
		}
	}
	if (matches != 1)
		return fail(error, ERROR_IMPOSSIBLE,
			    "give indices or ids as 'allot ls -o index,id' shows them", "'%s' names %s",
			    entry, matches ? "several devices" : "no device");
	bitset_add(named, match - inventory->devices);
	return 0;
}

int device_list_parse(struct bitset *named, const char *list, const struct inventory *inventory,
		      struct error *error)
{
	for (const char *rest = list; rest; rest = scan_next_item(rest)) {
		char entry[128];

		COPY_ITEM(entry, rest);
		if (add_named(named, entry, inventory, error) < 0)
			return -1;
	}
	return 0;
}
