/* Who has what, in words. All of it is read off the ledger's copy. */
#pragma once

#include "base/quantity.h"
#include "base/user.h"
#include "lease/lease.h"

/* Takes a copy of the ledger in which every ticket is alive. */
int holders_read(struct context *context, struct error *error);

/* Empty for 0. */
struct label lease_id_label(uint32_t id);
/* What an outside process's pid is on this machine: itself, or 0 if it was recorded on another. */
pid_t local_pid(const struct context *context, pid_t pid);
/* This process's name for one of the ledger's cards: its index if it is usable here, and else its id. */
void describe_card(struct text *out, const struct context *context, int card);
/* Its id here; another user's listing may have lacked the UUID. */
const char *card_id(const struct context *context, int card);
/* "alice 0.5, bob 0.25, outside: carol (pid 12)". Nothing if the device is free. */
void describe_holders(struct text *out, const struct context *context, const struct device *device,
		      bool in_full);
/* What a waiting lease waits for, who has it, and how many are ahead. */
void describe_wait(struct text *out, const struct lease *lease);
