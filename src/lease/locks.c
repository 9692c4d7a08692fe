#include "lease/locks.h"

#include <stdio.h>
#include <sys/file.h>

#include "base/hash.h"
#include "base/lock.h"
#include "policy/request.h"

#define SYSFS_LOCK_PATIENCE (100 * MILLISECOND)

_Static_assert(WHOLE < (UINT64_C(1) << CARD_SPAN_BITS), "a card's shares overlap the next card's");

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

/* By the key and not by the card's place in the table, so that the locks mean the same after any damage. */
static int64_t card_start(uint32_t scope, uint64_t key)
{
	return (int64_t)(1 + (hash_mix(scope, key) >> 32)) << CARD_SPAN_BITS;
}

/* The first stretch of [start, end) that no other lease has. Its length is 0 if there is none. */
static struct span first_gap(int fd, int64_t start, int64_t end)
{
	int64_t limit = end;
	struct span found;

	/* The kernel names any one lock in a span, not the first. */
	while (start < limit && lock_find(fd, (struct span){ start, limit - start }, &found)) {
		if (found.start > start) {
			limit = found.start;
		} else {
			start = found.length > 0 ? MIN(found.start + found.length, end) : end;
			limit = end;
		}
	}
	return (struct span){ start, limit - start };
}

bool share_take(int fd, uint32_t scope, uint64_t key, uint64_t share)
{
	int64_t start = card_start(scope, key);
	int64_t end = start + (int64_t)WHOLE;

	if (share == WHOLE)
		return lock_take(fd, (struct span){ start, end - start }) == 0;
	for (int64_t missing = (int64_t)share; missing > 0;) {
		struct span gap = first_gap(fd, start, end);

		gap.length = MIN(gap.length, missing);
		if (gap.length == 0 || lock_take(fd, gap) < 0)
			return false;
		missing -= gap.length;
		start = gap.start + gap.length;
	}
	return true;
}

uint64_t share_locked(const struct ledger *ledger, uint32_t scope, uint64_t key)
{
	int64_t start = card_start(scope, key);
	int64_t end = start + (int64_t)WHOLE;
	uint64_t locked = WHOLE;

	for (struct span gap; (gap = first_gap(ledger->fd, start, end)).length > 0;
	     start = gap.start + gap.length)
		locked -= gap.length;
	return locked;
}

void shares_drop(int fd)
{
	lock_drop(fd, (struct span){ INT64_C(1) << CARD_SPAN_BITS, 0 });
}

void locks_drop_all(int fd)
{
	lock_drop(fd, (struct span){ 0, 0 });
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

/* An flock can only be tested by taking it, so an `allot ls` may have it for a moment. */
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
