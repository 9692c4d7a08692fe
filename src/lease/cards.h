/* Where the inventory meets the ledger: which card is which device, and what goes on outside the leases. */
#pragma once

#include "lease/ledger.h"
#include "policy/busy.h"

/* The same for every user, cgroup and container, although procfs can lack a card's UUID at first. */
uint64_t device_key(const struct device *device);
/* The device's index in the ledger's table, or -1. */
int device_card(const struct ledger *ledger, const struct device *device);
/* The same, adding it if need be. */
int cards_enter(struct ledger *ledger, const struct machine *machine, const struct device *device);

/* The held ticket that a process runs under, the innermost first; or NULL. With a card, it must hold that. */
const struct lease_record *cards_lease_of(const struct ledger *ledger, pid_t pid, int card);
/* What goes on outside the leases. `leased` gets the positions of the device's processes that are inside. */
struct outside_use cards_outside_use(const struct ledger *ledger, const struct device *device,
				     struct bitset *leased);

/* Records what a discovery that ended at `read_at` says of the device. */
void cards_post_reading(struct ledger *ledger, const struct device *device, const struct inventory *reading,
			nanos read_at);
/* Whoever wants the device must read it again. It must have been entered, here and below. */
void cards_forget_reading(struct ledger *ledger, const struct device *device);
/* Whether a later reading shows that the device, as it was seen then, has been repartitioned away. */
bool cards_outdate(const struct ledger *ledger, const struct device *device, nanos seen_at);
bool cards_reading_is_fresh(const struct card *card);
/* The share of the device that is locked although no ticket says so. */
uint64_t cards_foreign_share(const struct ledger *ledger, const struct machine *machine,
			     const struct device *device);
