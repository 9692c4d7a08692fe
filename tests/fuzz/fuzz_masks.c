/* Every vendor's reading of a mask chooses among the devices that it was given, and none twice. */
#include <stdio.h>

#include "fuzz.h"
#include "vendor/amd/amd.h"
#include "vendor/google/google.h"
#include "vendor/intel/intel.h"
#include "vendor/nvidia/nvidia.h"

#define DEVICES 6

static struct device_list given;
static struct selection selection;

static void check(void)
{
	struct bitset seen = { 0 };

	for (size_t i = 0; i < selection.chosen.count; i++) {
		const struct device *device = selection.chosen.devices[i];

		REQUIRE(device_list_has(&given, device) && !bitset_has(&seen, device->index));
		bitset_add(&seen, device->index);
	}
}

void fuzz(const char *bytes, size_t size)
{
	static struct device devices[DEVICES];

	(void)size;
	for (int i = (int)given.count; i < DEVICES; i++) {
		devices[i] = (struct device){ .index = i, .pci = pci_at(0, i / 2 << 8), .partition = i % 2 };
		if (i > 0)
			snprintf(devices[i].uuid, sizeof devices[i].uuid, "GPU-a%d00000000000000", i / 2);
		given.devices[given.count++] = &devices[i];
	}
	cuda_select(&selection, &given, bytes);
	check();
	rocr_select(&selection, &given, bytes);
	check();
	hip_select(&selection, &given, bytes);
	check();
	for (unsigned per_chip = 1; per_chip <= 2; per_chip++) {
		tpu_select(&selection, &given, bytes, per_chip);
		check();
	}
	for (int tiles = 0; tiles < 2; tiles++) {
		ze_select(&selection, &given, bytes, tiles);
		check();
		oneapi_select(&selection, &given, bytes, tiles);
		check();
	}
}
