/* A lease's kernel locks besides its shares: its slot, its port, and its cards' folders in sysfs. */
#pragma once

#include "device/inventory.h"
#include "lease/state/ledger.h"

bool slot_take(int fd, int slot);
bool slot_is_alive(const struct ledger *ledger, int slot);
bool port_take(int fd, uint16_t port);
void locks_drop_all(int fd);
void locks_drop_all_but_slot(int fd);

/*
 * Users can end up with different state folders, and a folder can be deleted; but all see one sysfs. So a
 * lease also has a flock on the card's folder there, exclusive for a whole card and shared for less.
 */
#define NO_SYSFS_LOCK (-1) /* the device has no folder, or it cannot be locked */
#define SYSFS_LOCK_TAKEN (-2)

/* Returns a descriptor, or one of those two. */
int sysfs_lock_take(const struct machine *machine, const struct device *device, bool exclusive);
bool sysfs_lock_is_taken(const struct machine *machine, const struct device *device, bool exclusive);
/* Unlocks the copies that other processes have, too. */
void sysfs_lock_drop(int fd);
