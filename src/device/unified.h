/* Devices that share the host's RAM must not each report all of it as theirs. */
#pragma once

#include "device/inventory.h"

/* Scales down their total and free memory, so the sums stay within the host's total and available RAM. */
void unified_divide(struct inventory *inventory, const struct machine *machine);
