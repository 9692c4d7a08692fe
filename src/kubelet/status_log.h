/* A log of states: a sentence is said when it comes to hold, and not again while it does. */
#pragma once

#include "base/error.h"
#include "base/names.h"

struct status_log {
	struct names previous;
	struct names current;
};

PRINTF_LIKE(2) void status_log_add(struct status_log *log, const char *format, ...);
void status_log_error(struct status_log *log, const struct error *error);
/* Ends a round. What was not noticed in it no longer holds. */
void status_log_end_round(struct status_log *log);
void status_log_free(struct status_log *log);
