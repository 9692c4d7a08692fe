#include "device/vendor.h"

bool sighting_is_of(const struct sighting *sighting, const struct device *device)
{
	if (pci_known(&device->pci) && !pci_same(&device->pci, &sighting->pci))
		return false;
	return !device->uuid[0] || equal(device->uuid, sighting->uuid);
}
