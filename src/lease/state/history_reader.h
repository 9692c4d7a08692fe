/* Reading the usage history. Any user can write such a file, so damaged records are skipped. */
#pragma once

#include "lease/state/history.h"

struct history_reader {
	/* Gets each lease once, with figures that a lease can have. The record lasts only for the call. */
	void (*visit)(void *data, uid_t user, const struct history_record *record);
	void *data;
	nanos now; /* by the calendar */
};

/* Reads one file, if it is there and is this user's. */
void history_read_own(const struct history_reader *reader, const struct folder *folder, const char *name);
/* Reads every user's files. Where there is no data folder, the history is empty. */
int history_read_all(const struct history_reader *reader, const struct ledger *ledger, struct error *error);
