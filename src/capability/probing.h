/* Really trying a feature: under a lease, and at most once for each device, driver, libcuda and state of MPS.
 */
#pragma once

#include "lease/lease.h"
#include "vendor/cuda/features.h"

struct probe_result probe_device(struct context *context, const struct device *device,
				 const struct device_caps *caps, const struct feature *feature,
				 bool use_cache);
