#include "lease/state/terms.h"

#include "lease/state/details.h"

static off_t offset_of(int slot)
{
	return (off_t)DETAILS_CELL_COUNT * DETAILS_CELL_SIZE + (off_t)slot * (off_t)sizeof(struct terms);
}

struct terms terms_read(const struct ledger *ledger, int slot, uint32_t id)
{
	struct terms terms;

	if (pread(ledger->details_fd, &terms, sizeof terms, offset_of(slot)) != sizeof terms ||
	    terms.id != id)
		return (struct terms){ 0 };
	return terms;
}

struct terms *terms_read_all(const struct ledger *ledger)
{
	size_t count = ledger->header.lease_count;
	struct terms *rows = reallocarray(NULL, count + 1, sizeof *rows);
	ssize_t size = rows ? pread(ledger->details_fd, rows, count * sizeof *rows, offset_of(0)) : 0;

	for (size_t slot = 0; rows && slot < count; slot++)
		if ((ssize_t)((slot + 1) * sizeof *rows) > size || rows[slot].id != ledger->leases[slot].id)
			rows[slot] = (struct terms){ 0 };
	return rows;
}

void terms_write(struct ledger *ledger, int slot, const struct terms *terms)
{
	if (ledger->updating && pwrite(ledger->details_fd, terms, sizeof *terms, offset_of(slot)) < 0)
		ledger->hit_size_limit |= errno == EFBIG;
}

nanos terms_started_at(const struct terms *terms, const struct lease_record *record, nanos now)
{
	if (terms->started_at > 0)
		return MIN(terms->started_at, now);

	nanos calendar = clock_calendar();

	return MAX(now - (calendar - MIN(MAX(record->since, 0), calendar)), 0);
}
