#include "machine/sensors.h"

#include <stdio.h>

uint64_t sensors_scale(uint64_t figure, uint64_t units_in_one)
{
	return figure == UNKNOWN ? UNKNOWN
				 : figure / units_in_one + (figure % units_in_one >= units_in_one / 2);
}

/* Drivers and generations differ in which of two files they have. */
static uint64_t either(const struct machine *machine, const char *folder, const char *first,
		       const char *second)
{
	uint64_t figure = machine_decimal(machine, "%s/%s", folder, first);

	return figure != UNKNOWN ? figure : machine_decimal(machine, "%s/%s", folder, second);
}

struct sensors sensors_read(const struct machine *machine, const char *card_folder)
{
	SCOPED_MEMORY char *state = machine_read(machine, "%s/power/runtime_status", card_folder);
	struct sensors sensors = NO_SENSORS;
	char folder[192];

	if (state && after_prefix(state, "suspend"))
		return sensors;
	sensors.utilization = machine_decimal(machine, "%s/gpu_busy_percent", card_folder);
	snprintf(folder, sizeof folder, "%s/hwmon", card_folder);

	struct bitset monitors = machine_numbered(machine, folder, "hwmon");

	if (bitset_is_empty(&monitors))
		return sensors;
	snprintf(folder, sizeof folder, "%s/hwmon/hwmon%d", card_folder, bitset_next(&monitors, 0));
	sensors.temperature = sensors_scale(either(machine, folder, "temp1_input", "temp2_input"), 1000);
	sensors.power = sensors_scale(either(machine, folder, "power1_average", "power1_input"), 1000000);
	return sensors;
}
