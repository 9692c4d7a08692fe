#include "policy/groups.h"

#include "vendor/vendors.h"

bool vendor_has_groups(size_t vendor)
{
	return vendor < VENDOR_COUNT ? vendors[vendor]->group != NULL : vendor_needs_adjacent(vendor);
}

struct group_member group_member_of(const struct device *device)
{
	size_t vendor = vendor_number(device->vendor);
	/* A declared device's runtime index may differ between containers. */
	int number = vendor_is_declared(device->vendor) ? device->vendor_handle : device->runtime_index;

	return (struct group_member){ vendor, vendor_has_groups(vendor) ? number : 0 };
}

int group_of_device(const struct device *device, unsigned count)
{
	return device->vendor->group ? device->vendor->group(device->runtime_index, count) : -1;
}

static bool may_start_group(struct group_member first, unsigned count)
{
	if (first.vendor >= VENDOR_COUNT)
		return true;

	int (*group)(unsigned runtime_index, unsigned count) = vendors[first.vendor]->group;

	return group(first.number, count) >= 0 &&
	       group(first.number, count) == group(first.number + count - 1, count);
}

static int by_number(const void *left, const void *right)
{
	const struct grouped_device *a = left;
	const struct grouped_device *b = right;

	return COMPARE(a->member.vendor, b->member.vendor) ?: COMPARE(a->member.number, b->member.number);
}

void grouped_devices_sort(struct grouped_devices *sorted, const struct bitset *set,
			  struct group_members members)
{
	sorted->count = 0;
	FOR_EACH_BIT (position, set) {
		struct group_member member = members.at(members.all, position);

		if (vendor_has_groups(member.vendor))
			sorted->items[sorted->count++] = (struct grouped_device){ member, position };
	}
	SORT(sorted->items, sorted->count, by_number);
}

size_t group_end(const struct grouped_devices *sorted, size_t first, unsigned count)
{
	struct group_member start = sorted->items[first].member;
	size_t end = first;

	while (end < sorted->count && sorted->items[end].member.vendor == start.vendor &&
	       sorted->items[end].member.number < start.number + count)
		end++;
	return end - first >= count && may_start_group(start, count) ? end : first;
}

void keep_whole_groups(struct bitset *set, unsigned count, struct group_members members)
{
	struct grouped_devices sorted;
	size_t kept_until = 0;

	if (count < 2)
		return;
	grouped_devices_sort(&sorted, set, members);
	for (size_t i = 0; i < sorted.count; i++) {
		size_t end = group_end(&sorted, i, count);

		kept_until = MAX(kept_until, end);
		if (i >= kept_until)
			bitset_remove(set, sorted.items[i].position);
	}
}
