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

struct bitset group_from(int first, unsigned count, const struct bitset *set, struct group_members members)
{
	struct group_member start = members.at(members.all, first);
	struct bitset group = { 0 };

	if (!vendor_has_groups(start.vendor) || !may_start_group(start, count))
		return group;
	FOR_EACH_BIT (position, set) {
		struct group_member member = members.at(members.all, position);

		if (member.vendor == start.vendor && member.number >= start.number &&
		    member.number < start.number + count)
			bitset_add(&group, position);
	}
	return bitset_count(&group) >= count ? group : (struct bitset){ 0 };
}

void keep_whole_groups(struct bitset *set, unsigned count, struct group_members members)
{
	struct bitset kept = { 0 };

	if (count < 2)
		return;
	FOR_EACH_BIT (position, set) {
		if (vendor_has_groups(members.at(members.all, position).vendor)) {
			struct bitset group = group_from(position, count, set, members);

			bitset_unite(&kept, &group);
		} else {
			bitset_add(&kept, position);
		}
	}
	*set = kept;
}
