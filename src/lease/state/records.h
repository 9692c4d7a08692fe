/* What ledger.c needs of the records. The functions that change them are declared in ledger.h. */
#pragma once

#include "lease/state/ledger.h"

/*
 * Takes a copy. Damaged leases are dropped, and a damaged header or device drops all: their owners put them
 * back. Returns 1 if anything was dropped.
 */
int records_load(struct ledger *ledger, struct error *error);
/* False if records_load would drop that slot's record. */
bool records_peek(int fd, int slot, struct ledger_header *header, struct lease_record *record);
