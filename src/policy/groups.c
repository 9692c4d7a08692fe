#include "policy/groups.h"

#include "vendor/vendors.h"

int group_at(size_t vendor, unsigned runtime_index, unsigned count)
{
	if (vendor >= VENDOR_COUNT || !vendors[vendor]->group || count == 0)
		return ANY_GROUP;

	int group = vendors[vendor]->group(runtime_index, count);

	return group < 0 ? NO_GROUP : group * VENDOR_COUNT + (int)vendor;
}

int group_of_device(const struct device *device, unsigned count)
{
	return device->vendor->group ? group_at(vendor_number(device->vendor), device->runtime_index, count)
				     : ANY_GROUP;
}

void keep_whole_groups(struct bitset *set, unsigned count,
		       int (*group_of)(const void *all, int member, unsigned count), const void *all)
{
	FOR_EACH_BIT (member, set) {
		int group = group_of(all, member, count);
		unsigned present = 0;

		if (group == ANY_GROUP)
			continue;
		FOR_EACH_BIT (other, set)
			present += group_of(all, other, count) == group;
		if (group == NO_GROUP || present < count)
			bitset_remove(set, member);
	}
}
