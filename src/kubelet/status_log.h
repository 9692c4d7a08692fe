/*
 * Logs conditions that are checked in rounds. A message is logged when its condition first appears, and is
 * not repeated while the condition lasts.
 */
#pragma once

#include "base/error.h"
#include "base/names.h"

struct status_log {
	struct names previous;
	struct names current;
};

PRINTF_LIKE(2) void status_log_add(struct status_log *log, const char *format, ...);
void status_log_error(struct status_log *log, const struct error *error);
/* Ends a round. A message that was not added during this round will be logged again if it comes back. */
void status_log_end_round(struct status_log *log);
void status_log_free(struct status_log *log);
