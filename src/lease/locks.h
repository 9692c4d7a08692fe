/* The kernel locks that are a lease: bytes of the ledger, and a guard on the card's own folder in sysfs. */
#pragma once

#include "device/inventory.h"
#include "lease/ledger.h"

bool slot_take(int fd, int slot);
bool slot_is_alive(const struct ledger *ledger, int slot);
bool port_take(int fd, uint16_t port);

/* Shares in a scope: the machine (0), or the lease with that id. On failure part may have been taken. */
bool share_take(int fd, uint32_t scope, uint64_t key, uint64_t share);
uint64_t share_locked(const struct ledger *ledger, uint32_t scope, uint64_t key);
void shares_drop(int fd);
void locks_drop_all(int fd);

/*
 * Users can end up with different state folders, and a folder can be deleted; but all see one sysfs. A guard
 * is an flock there, exclusive for a whole card and shared for less.
 */
#define NO_SYSFS_LOCK (-1) /* the device has no folder, or it cannot be locked */
#define SYSFS_LOCK_TAKEN (-2)

/* A descriptor, or one of those two. */
int sysfs_lock_take(const struct machine *machine, const struct device *device, bool exclusive);
bool sysfs_lock_is_taken(const struct machine *machine, const struct device *device, bool exclusive);
/* Unlocks the copies that other processes have, too. */
void sysfs_lock_drop(int fd);
