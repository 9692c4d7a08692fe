#include "device/caps.h"

#include "device/vendor.h"

struct version version_scan(const char **cursor)
{
	struct version version = { 0 };
	const char *at = *cursor;
	uint64_t part;

	while (version.count < ARRAY_SIZE(version.parts) && scan_digits(&at, 10, &part) &&
	       part <= UINT16_MAX) {
		version.parts[version.count++] = part;
		*cursor = at;
		if (*at++ != '.')
			break;
	}
	return version;
}

int version_compare(struct version here, struct version wanted)
{
	for (size_t i = 0; i < wanted.count; i++)
		if (here.parts[i] != wanted.parts[i])
			return COMPARE(here.parts[i], wanted.parts[i]);
	return 0;
}

static bool hung_during_discovery(const struct inventory *inventory, const struct vendor *vendor)
{
	FOR_EACH_DEVICE (device, inventory)
		if (device->vendor == vendor && device->hung)
			return true;
	return false;
}

struct device_caps *device_caps_learn(const struct machine *machine, const struct inventory *inventory)
{
	struct device_caps *caps = calloc(inventory->usable + 1, sizeof *caps);

	/* A vendor's devices have consecutive indices. */
	for (size_t first = 0, end = 0; caps && first < inventory->usable; first = end) {
		const struct vendor *vendor = inventory->devices[first].vendor;
		bool hung = hung_during_discovery(inventory, vendor);

		while (end < inventory->usable && inventory->devices[end].vendor == vendor)
			caps[end++].driver_hung = hung;
		if (vendor->learn)
			vendor->learn(machine, &inventory->devices[first], &caps[first], end - first);
	}
	return caps;
}
