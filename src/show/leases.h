/* Leases, waiters and outside processes, as tables and as JSON. */
#pragma once

#include "base/screen.h"
#include "lease/context.h"

struct lease_listing {
	const char *columns; /* by commas; NULL for the usual ones, and a table of outside processes */
	uid_t user;          /* or NO_USER for everybody */
	bool with_ended;
	bool no_header;
};

void leases_as_tables(struct text *out, const struct screen *screen, struct context *context,
		      const struct lease_listing *listing);
void leases_as_json(struct text *out, struct context *context, const struct lease_listing *listing);
