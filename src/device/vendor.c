#include "device/vendor.h"

bool runtime_device_is(const struct runtime_device *seen, const struct device *device)
{
	if (pci_known(&device->pci) && !pci_same(&device->pci, &seen->pci))
		return false;
	return !device->uuid[0] || equal(device->uuid, seen->uuid);
}
