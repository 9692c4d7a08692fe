/* How hard a card is working, as DRM drivers tell it in sysfs. */
#pragma once

#include "machine/machine.h"

/* UNKNOWN where there is no such sensor, or where nobody asked. */
struct sensors {
	uint64_t utilization; /* per cent */
	uint64_t temperature; /* degrees Celsius */
	uint64_t power;       /* watts */
};

#define NO_SENSORS ((struct sensors){ UNKNOWN, UNKNOWN, UNKNOWN })

/* Leaves a suspended card asleep, and so knows nothing of it. */
struct sensors sensors_read(const struct machine *machine, const char *card_folder);
/* A figure in small units, rounded to large ones. UNKNOWN stays so. */
uint64_t sensors_scale(uint64_t figure, uint64_t units_in_one);
