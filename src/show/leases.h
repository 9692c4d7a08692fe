/* Leases, waiters and outside processes, as tables and as JSON. */
#pragma once

#include "base/screen.h"
#include "lease/lease.h"

/* Both want the ledger's copy from context_read_leases. */
void leases_as_tables(struct text *out, const struct screen *screen, struct context *context,
		      bool with_ended);
void leases_as_json(struct text *out, struct context *context, bool with_ended);
