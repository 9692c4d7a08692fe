/* Devices that draw on the same RAM must not each promise all of it. */
#pragma once

#include "device/inventory.h"

/* Cuts their figures down until, added up, they are no more than the RAM has and can give back. */
void unified_divide(struct inventory *inventory, const struct machine *machine);
