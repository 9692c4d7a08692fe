/* A machine's devices, queue and GPU time, in the text format of Prometheus. */
#pragma once

#include "lease/context.h"

/* The context must have read the leases. If the history cannot be read, the counters are left out. */
void export_prometheus(struct text *out, struct context *context);
