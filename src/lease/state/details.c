#include "lease/state/details.h"

#include "base/hash.h"
#include "base/lock.h"

#define HEADER_SIZE offsetof(struct details_cell, fields)
#define FIRST_USAGE_CELL (1 + MAX_LEASES + MAX_DEVICE_RECORDS)
#define DRIVER_LOCK ((struct span){ 0, 1 })

_Static_assert(sizeof(struct details_cell) == DETAILS_CELL_SIZE, "the format is fixed");

struct field_header {
	uint16_t tag;
	uint16_t length;
};

static uint64_t checksum_of(const struct details_cell *cell)
{
	return hash_bytes(0, (const char *)cell + sizeof cell->checksum,
			  HEADER_SIZE - sizeof cell->checksum + cell->size);
}

static struct details read_cell(const struct ledger *ledger, size_t position, uint64_t owner)
{
	struct details details = { .position = position };
	struct details_cell *cell = &details.cell;
	ssize_t got = ledger->details_fd < 0 ? 0
					     : pread(ledger->details_fd, cell, sizeof *cell,
						     (off_t)(position * sizeof *cell));

	if (got < (ssize_t)(HEADER_SIZE + cell->size) || cell->version != DETAILS_VERSION ||
	    cell->owner != owner || cell->checksum != checksum_of(cell))
		*cell = (struct details_cell){ .owner = owner, .version = DETAILS_VERSION };
	return details;
}

struct details details_of_machine(const struct ledger *ledger)
{
	return read_cell(ledger, 0, 0);
}

struct details details_of_lease(const struct ledger *ledger, int slot, uint32_t id)
{
	return read_cell(ledger, 1 + 2 * (size_t)slot, id);
}

struct details details_of_device(const struct ledger *ledger, int index)
{
	return read_cell(ledger, 2 + 2 * (size_t)index, ledger->devices[index].key);
}

struct details details_of_usage(const struct ledger *ledger, int slot, uint32_t id)
{
	return read_cell(ledger, FIRST_USAGE_CELL + (size_t)slot, id);
}

struct details details_of_accounts(const struct ledger *ledger)
{
	return read_cell(ledger, DETAILS_CELL_COUNT - 1, 0);
}

/* Returns where the field's header starts. If there is no such field, that is the end of the whole ones. */
static size_t find_field(const struct details_cell *cell, enum details_tag tag, struct field_header *field)
{
	size_t at = 0;

	for (; at + sizeof *field <= cell->size; at += sizeof *field + field->length) {
		memcpy(field, cell->fields + at, sizeof *field);
		if (at + sizeof *field + field->length > cell->size)
			break;
		if (field->tag == tag)
			return at;
	}
	*field = (struct field_header){ 0 };
	return at;
}

size_t details_get(const struct details *details, enum details_tag tag, void *value, size_t size)
{
	struct field_header field;
	size_t at = find_field(&details->cell, tag, &field);
	size_t copied = MIN(size, field.length);

	memset(value, 0, size);
	if (copied > 0)
		memcpy(value, details->cell.fields + at + sizeof field, copied);
	return copied;
}

char *details_get_text(const struct details *details, enum details_tag tag)
{
	char text[DETAILS_CELL_SIZE];
	size_t length = details_get(details, tag, text, sizeof text);

	return length > 0 ? strndup(text, length) : NULL;
}

void details_set(struct details *details, enum details_tag tag, const void *value, size_t size)
{
	struct details_cell *cell = &details->cell;
	struct field_header field;
	size_t start = find_field(cell, tag, &field);
	size_t end = field.tag == tag ? start + sizeof field + field.length : cell->size;

	memmove(cell->fields + start, cell->fields + end, cell->size - end);
	cell->size -= end - start;
	if (size == 0 || cell->size + sizeof field + size > sizeof cell->fields)
		return;
	field = (struct field_header){ tag, size };
	memcpy(cell->fields + cell->size, &field, sizeof field);
	memcpy(cell->fields + cell->size + sizeof field, value, size);
	cell->size += sizeof field + size;
}

static uint64_t flags_of(const struct details *details)
{
	uint64_t flags;

	details_get(details, DETAIL_FLAGS, &flags, sizeof flags);
	return flags;
}

bool details_have_flag(const struct details *details, enum details_flags flag)
{
	return flags_of(details) & flag;
}

void details_add_flag(struct details *details, enum details_flags flag)
{
	uint64_t flags = flags_of(details) | flag;

	details_set(details, DETAIL_FLAGS, &flags, sizeof flags);
}

void details_write(struct ledger *ledger, struct details *details)
{
	struct details_cell *cell = &details->cell;

	cell->checksum = checksum_of(cell);
	if (ledger->details_fd >= 0 && !ledger->read_only &&
	    pwrite(ledger->details_fd, cell, HEADER_SIZE + cell->size,
		   (off_t)(details->position * sizeof *cell)) < 0)
		ledger->hit_size_limit |= errno == EFBIG;
}

void details_set_driver_open(const struct ledger *ledger, bool is_open)
{
	lock_set(ledger->details_fd, is_open ? F_RDLCK : F_UNLCK, DRIVER_LOCK);
}

bool details_driver_is_open(const struct ledger *ledger)
{
	return ledger->details_fd >= 0 && lock_find(ledger->details_fd, DRIVER_LOCK, NULL);
}
