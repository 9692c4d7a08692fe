#include "lease/state/locks.h"

#include <stdio.h>
#include <sys/file.h>

#include "base/lock.h"

#define SYSFS_LOCK_PATIENCE (100 * MILLISECOND)

bool slot_take(int fd, int slot)
{
	return lock_take(fd, (struct span){ LOCKS_OF_SLOTS + slot, 1 }) == 0;
}

bool slot_is_alive(const struct ledger *ledger, int slot)
{
	return lock_find(ledger->fd, (struct span){ LOCKS_OF_SLOTS + slot, 1 }, NULL);
}

bool port_take(int fd, uint16_t port)
{
	return lock_take(fd, (struct span){ LOCKS_OF_PORTS + port, 1 }) == 0;
}

void locks_drop_all(int fd)
{
	lock_drop(fd, (struct span){ 0, 0 });
}

void locks_drop_all_but_slot(int fd)
{
	lock_drop(fd, (struct span){ LOCKS_OF_PORTS, 0 });
}

static int sysfs_lock_try(const struct machine *machine, const struct device *device, bool exclusive)
{
	char path[64];

	snprintf(path, sizeof path, PCI_DEVICES "/%s", device->pci.text);

	SCOPED_FD fd = pci_known(&device->pci) ? machine_open_folder(machine, path) : -1;

	if (fd < 0)
		return NO_SYSFS_LOCK;
	if (flock(fd, (exclusive ? LOCK_EX : LOCK_SH) | LOCK_NB) == 0)
		return move_fd(&fd);
	return errno == EWOULDBLOCK ? SYSFS_LOCK_TAKEN : NO_SYSFS_LOCK;
}

/* A flock can only be tested by taking it, so an `allot ls` may have it for a moment. */
int sysfs_lock_take(const struct machine *machine, const struct device *device, bool exclusive)
{
	int fd = sysfs_lock_try(machine, device, exclusive);

	for (nanos nap = 50 * MICROSECOND; fd == SYSFS_LOCK_TAKEN && nap < SYSFS_LOCK_PATIENCE / 2;
	     nap *= 2) {
		clock_sleep(nap);
		fd = sysfs_lock_try(machine, device, exclusive);
	}
	return fd;
}

bool sysfs_lock_is_taken(const struct machine *machine, const struct device *device, bool exclusive)
{
	SCOPED_FD fd = sysfs_lock_try(machine, device, exclusive);

	return fd == SYSFS_LOCK_TAKEN;
}

void sysfs_lock_drop(int fd)
{
	if (fd >= 0)
		flock(fd, LOCK_UN);
}
