#include "device/inventory.h"

void inventory_free(struct inventory *inventory)
{
	FOR_EACH_DEVICE (device, inventory)
		free(device->processes);
	free(inventory->devices);
	free(inventory->links);
	free(inventory->findings);
	*inventory = (struct inventory){ 0 };
}

const struct device *inventory_find(const struct inventory *inventory, const char *id)
{
	FOR_EACH_DEVICE (device, inventory)
		if (equal(device->id, id))
			return device;
	return NULL;
}

bool inventory_has_driver_fault(const struct inventory *inventory)
{
	FOR_EACH_DEVICE (device, inventory)
		if (device->reason == REASON_DRIVER && (!device->integrated || inventory->usable == 0))
			return true;
	return false;
}

const char *kind_name(enum device_kind kind)
{
	static const char *const names[] = {
		[KIND_GPU] = "gpu", [KIND_PARTITION] = "partition", [KIND_TPU] = "tpu"
	};

	return names[kind];
}

const char *reason_name(enum reason reason)
{
	static const char *const names[] = {
		[REASON_PERMISSION] = "permission",   [REASON_MASKED] = "masked",
		[REASON_PARTITIONED] = "partitioned", [REASON_EXCLUDED] = "excluded",
		[REASON_FAILED] = "failed",           [REASON_DRIVER] = "driver",
	};

	return names[reason];
}
