/* A card's utilization, temperature and power, as DRM drivers report them in sysfs. */
#pragma once

#include "machine/machine.h"

/* A field is UNKNOWN if there is no such sensor, or it was not read. */
struct sensors {
	uint64_t utilization; /* per cent */
	uint64_t temperature; /* degrees Celsius */
	uint64_t power;       /* watts */
};

#define NO_SENSORS ((struct sensors){ UNKNOWN, UNKNOWN, UNKNOWN })

/* Does not wake a suspended card, whose readings are therefore all UNKNOWN. */
struct sensors sensors_read(const struct machine *machine, const char *card_folder);
/* Converts a figure to larger units, with rounding. UNKNOWN stays UNKNOWN. */
uint64_t sensors_scale(uint64_t figure, uint64_t units_in_one);
