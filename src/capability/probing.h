/* Probes, and the cache of their results in the user's home. */
#pragma once

#include "capability/capabilities.h"

struct probe_result probe_device(const struct machine *machine, struct prober prober,
				 const struct device *device, const struct device_caps *caps,
				 const struct feature *feature, bool use_cache);
