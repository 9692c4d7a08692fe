/* The ledger's records: writing them, and reading them back without trusting them. */
#include "lease/state/records.h"

#include <sys/mman.h>

#include "base/hash.h"
#include "policy/request.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

#define FULL_MAGIC LEDGER_MAGIC LEDGER_VERSION "\n"

static uint64_t checksum_of(const uint64_t *checksum, const void *end)
{
	return hash_bytes(0, checksum + 1, (const char *)end - (const char *)(checksum + 1));
}

#define CHECKSUM(record) checksum_of(&(record)->checksum, (record) + 1)

static off_t lease_offset(int slot)
{
	return LEASES_OFFSET + (off_t)slot * (off_t)sizeof(struct lease_record);
}

static void store(struct ledger *ledger, const void *record, size_t size, off_t offset)
{
	if (!ledger->updating || ledger->write_error)
		return;

	ssize_t wrote = pwrite(ledger->fd, record, size, offset);

	if (wrote != (ssize_t)size)
		ledger->write_error = wrote < 0 ? errno : ENOSPC;
}

void ledger_put_header(struct ledger *ledger)
{
	ledger->header.checksum = CHECKSUM(&ledger->header);
	store(ledger, &ledger->header, sizeof ledger->header, 0);
}

void ledger_put_device(struct ledger *ledger, int index)
{
	struct device_record *device = &ledger->devices[index];

	device->checksum = CHECKSUM(device);
	store(ledger, device, sizeof *device, DEVICES_OFFSET + (off_t)index * (off_t)sizeof *device);
}

int ledger_add_device(struct ledger *ledger, const struct device_record *device)
{
	int index = (int)ledger->header.device_count;
	struct device_record *devices =
		index < MAX_DEVICE_RECORDS ? reallocarray(ledger->devices, index + 1, sizeof *devices) : NULL;

	if (!devices) {
		ledger->write_error = index < MAX_DEVICE_RECORDS ? ENOMEM : EOVERFLOW;
		return -1;
	}
	ledger->devices = devices;
	devices[index] = *device;
	/* The record before the count that includes it, in case this process dies in between. */
	ledger_put_device(ledger, index);
	ledger->header.device_count++;
	ledger_put_header(ledger);
	return index;
}

void ledger_put_lease(struct ledger *ledger, int slot, const struct lease_record *record)
{
	struct lease_record copy = *record;
	int count = (int)ledger->header.lease_count;

	if (slot >= count) {
		struct lease_record *leases = reallocarray(ledger->leases, slot + 1, sizeof *leases);

		if (!leases) {
			ledger->write_error = ENOMEM;
			return;
		}
		memset(leases + count, 0, (slot - count) * sizeof *leases);
		ledger->leases = leases;
	}
	copy.checksum = CHECKSUM(&copy);
	ledger->leases[slot] = copy;
	store(ledger, &copy, sizeof copy, lease_offset(slot));
	if (slot >= count) {
		ledger->header.lease_count = slot + 1;
		ledger_put_header(ledger);
	}
}

void ledger_drop_lease(struct ledger *ledger, int slot)
{
	ledger->leases[slot] = (struct lease_record){ 0 };
	store(ledger, &ledger->leases[slot], sizeof(struct lease_record), lease_offset(slot));
}

int ledger_find_device(const struct ledger *ledger, uint64_t key)
{
	for (uint32_t i = 0; i < ledger->header.device_count; i++)
		if (ledger->devices[i].key == key)
			return (int)i;
	return -1;
}

struct lease_record *ledger_find_lease(const struct ledger *ledger, uint32_t id)
{
	FOR_EACH_LEASE (record, ledger)
		if (record->id == id)
			return record;
	return NULL;
}

/* Loading. */

/* A long queue fills a hundred fresh pages. Since Linux 5.14, one call maps them faster than a fault each. */
static void map_at_once(char *table, size_t size)
{
	size_t offset = (uintptr_t)table % (size_t)getpagesize();

	if (table && size >= 64 * KIB)
		madvise(table - offset, offset + size, MADV_POPULATE_WRITE);
}

static bool load_table(int fd, void *table_pointer, size_t count, size_t size, off_t offset)
{
	void *table = malloc(count * size + 1);

	map_at_once(table, count * size);
	memcpy(table_pointer, &table, sizeof table);
	return table && (count == 0 || pread(fd, table, count * size, offset) == (ssize_t)(count * size));
}

static bool header_is_sound(const struct ledger_header *header)
{
	return memcmp(header->magic, FULL_MAGIC, sizeof FULL_MAGIC) == 0 &&
	       header->checksum == CHECKSUM(header) && header->device_count <= MAX_DEVICE_RECORDS &&
	       header->lease_count <= MAX_LEASES;
}

static bool load_devices(int fd, struct device_record **devices, uint32_t count)
{
	if (!load_table(fd, devices, count, sizeof **devices, DEVICES_OFFSET))
		return false;
	for (const struct device_record *device = *devices; device < *devices + count; device++)
		if (device->checksum != CHECKSUM(device) || device->outside > WHOLE ||
		    device->foreign > WHOLE || device->id[sizeof device->id - 1])
			return false;
	return true;
}

static bool load_tables(struct ledger *ledger)
{
	const struct ledger_header *header = &ledger->header;

	return header_is_sound(header) && load_devices(ledger->fd, &ledger->devices, header->device_count) &&
	       load_table(ledger->fd, &ledger->leases, header->lease_count, sizeof(struct lease_record),
			  LEASES_OFFSET);
}

static bool is_sound(const struct lease_record *record, uint32_t device_count)
{
	return record->checksum == CHECKSUM(record) && record->state <= RECORD_HELD && record->id != 0 &&
	       record->share <= WHOLE && record->count <= MAX_DEVICE_RECORDS &&
	       !record->command[sizeof record->command - 1] &&
	       (device_count == MAX_DEVICE_RECORDS || bitset_next(&record->devices, (int)device_count) < 0);
}

static int check_version(const struct ledger *ledger, const char *magic, struct error *error)
{
	const char *version = after_prefix(magic, LEDGER_MAGIC);
	int digits = version ? (int)strspn(version, "0123456789") : 0;

	if (digits == 0 || version[digits] != '\n' || after_prefix(magic, FULL_MAGIC))
		return 0;
	return fail(error, ERROR_SYSTEM, "upgrade allot; or, if no job is running, delete that file",
		    "the lease state %s/%s has format version %.*s, and this allot knows only "
		    "version " LEDGER_VERSION,
		    ledger->folder.path, ledger->name, digits, version);
}

int records_load(struct ledger *ledger, struct error *error)
{
	struct ledger_header header = { 0 };
	bool damaged = false;

	ledger_forget(ledger);
	if (ledger->fd >= 0 && pread(ledger->fd, &header, sizeof header, 0) < 0)
		return fail_errno(error, NULL, "cannot read %s/%s", ledger->folder.path, ledger->name);
	header.magic[sizeof header.magic - 1] = '\0';
	if (check_version(ledger, header.magic, error) < 0)
		return -1;
	ledger->header = header;
	if (!load_tables(ledger)) {
		damaged = true;
		ledger_forget(ledger);
		ledger->header = (struct ledger_header){ .magic = FULL_MAGIC };
		if (ledger->updating && ftruncate(ledger->fd, 0) < 0)
			ledger->write_error = errno;
		ledger_put_header(ledger);
	}
	FOR_EACH_LEASE (record, ledger) {
		if (!is_sound(record, ledger->header.device_count)) {
			damaged = true;
			ledger_drop_lease(ledger, ledger_slot(ledger, record));
		}
	}
	return damaged;
}

/* Whatever makes records_load drop all must show here, or nobody would put the leases back. */
static bool frame_is_sound(int fd, struct ledger_header *header)
{
	SCOPED_MEMORY struct device_record *devices = NULL;

	return pread(fd, header, sizeof *header, 0) == sizeof *header && header_is_sound(header) &&
	       load_devices(fd, &devices, header->device_count) &&
	       lseek(fd, 0, SEEK_END) >= lease_offset((int)header->lease_count);
}

bool records_peek(int fd, int slot, struct ledger_header *header, struct lease_record *record)
{
	return frame_is_sound(fd, header) && (uint32_t)slot < header->lease_count &&
	       pread(fd, record, sizeof *record, lease_offset(slot)) == sizeof *record &&
	       is_sound(record, header->device_count);
}
