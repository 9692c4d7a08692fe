/* What NVML says a card is. */
#include "nvml/session.h"

#include <stdio.h>
#include <string.h>

enum {
	NVIDIA_VENDOR_ID = 0x10de,
};

int give_text(const char *text, char *buffer, unsigned size)
{
	if (strlen(text) >= size)
		return ML_ERROR_INSUFFICIENT_SIZE;
	memcpy(buffer, text, strlen(text) + 1);
	return ML_SUCCESS;
}

/* Neither spelling is the kernel's, which has lower case and four digits of domain. */
void give_pci_info(struct address address, unsigned device_id, struct ml_pci_info *info)
{
	*info = (struct ml_pci_info){
		.domain = address.domain,
		.bus = address.bus,
		.device = address.device,
		.pci_device_id = device_id << 16 | NVIDIA_VENDOR_ID,
	};
	snprintf(info->bus_id_legacy, sizeof info->bus_id_legacy, "%04X:%02X:%02X.0", address.domain & 0xffff,
		 address.bus & 0xff, address.device & 0xff);
	snprintf(info->bus_id, sizeof info->bus_id, "%08X:%02X:%02X.0", address.domain, address.bus,
		 address.device);
}

EXPORT int nvmlDeviceGetUUID(const struct card *card, char *buffer, unsigned size)
{
	int result = session_enter(__func__, card, buffer);

	return result == ML_SUCCESS ? give_text(card->uuid, buffer, size) : result;
}

EXPORT int nvmlDeviceGetName(const struct card *card, char *buffer, unsigned size)
{
	int result = session_enter(__func__, card, buffer);

	if (result != ML_SUCCESS)
		return result;
	return give_text((card->parent && card->partitioning.nameless ? card->parent : card)->name, buffer,
			 size);
}

EXPORT int nvmlDeviceGetPciInfo_v3(const struct card *card, struct ml_pci_info *info)
{
	int result = session_enter(__func__, card, info);

	if (result == ML_SUCCESS)
		give_pci_info(card->address, card->device_id, info);
	return result;
}

#define NUMBER_QUERY(symbol, value)                                                                          \
	EXPORT int symbol(const struct card *card, unsigned *number)                                         \
	{                                                                                                    \
		return give_number(__func__, card, number, card ? (value) : 0);                              \
	}

static int give_number(const char *symbol, const struct card *card, unsigned *number, unsigned value)
{
	int result = session_enter(symbol, card, number);

	if (result == ML_SUCCESS)
		*number = value;
	return result;
}

/* A card with a process on it is a hard-working one. */
NUMBER_QUERY(nvmlDeviceGetMinorNumber, card->minor)
NUMBER_QUERY(nvmlDeviceGetComputeMode, card->compute_mode)
NUMBER_QUERY(nvmlDeviceGetPersistenceMode, card->persistent)
NUMBER_QUERY(nvmlDeviceGetDisplayActive, card->display_active)
NUMBER_QUERY(nvmlDeviceGetPowerUsage, card->process_count ? 312600 : 52400)

EXPORT int nvmlDeviceGetTemperature(const struct card *card, int sensor, unsigned *degrees)
{
	if (sensor != ML_TEMPERATURE_GPU || !card)
		return ML_ERROR_INVALID_ARGUMENT;
	return give_number(__func__, card, degrees, card->process_count ? 71 : 33);
}
