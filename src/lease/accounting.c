#include "lease/accounting.h"

#include "lease/state/devices.h"
#include "lease/state/history_reader.h"

/* Keys come from files that anyone can write. */
#define MOST_DEVICE_ROWS (2 * (size_t)MAX_DEVICE_RECORDS)

struct running_lease {
	uid_t user;
	struct history_record *record;
};

struct sums {
	struct accounting *accounting;
	struct running_lease *running; /* sorted by id */
	size_t running_count;
	bool is_out_of_memory;
};

/* How many rows have a smaller key. */
static size_t position_of(const struct tallies *tallies, uint64_t key)
{
	size_t low = 0;

	for (size_t high = tallies->count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (tallies->rows[middle].key < key)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct tally *tallies_find(const struct tallies *tallies, uint64_t key)
{
	size_t at = position_of(tallies, key);

	return at < tallies->count && tallies->rows[at].key == key ? &tallies->rows[at] : NULL;
}

struct tally *tallies_enter(struct tallies *tallies, uint64_t key)
{
	struct tally *row = tallies_find(tallies, key);

	if (row)
		return row;

	size_t at = position_of(tallies, key);

	if (!APPEND(tallies->rows, tallies->count))
		return NULL;
	row = &tallies->rows[at];
	memmove(row + 1, row, (tallies->count - 1 - at) * sizeof *row);
	*row = (struct tally){ .key = key };
	return row;
}

static struct tally *enter(struct sums *sums, struct tallies *tallies, uint64_t key)
{
	struct tally *row = tallies_enter(tallies, key);

	sums->is_out_of_memory |= !row;
	return row;
}

/* The history does not say when a lease was idle, so each part of it gets its part of the idle time. */
static void add_part(struct tally *row, const struct history_record *record, nanos length, unsigned divisor)
{
	double seconds = (double)record->amount / WHOLE * ((double)length / SECOND) / divisor;

	if (!row)
		return;
	row->jobs++;
	row->gpu_seconds += seconds;
	row->knows_idle |= record->idle >= 0;
	if (record->idle > 0 && record->duration > 0)
		row->idle_seconds += seconds * MIN((double)record->idle / (double)record->duration, 1);
}

static void add_to_devices(struct sums *sums, const struct history_record *record, nanos length)
{
	struct tallies *devices = &sums->accounting->devices;

	for (size_t i = 0; i < record->device_count; i++) {
		uint64_t key = record->devices[i];

		if (devices->count >= MOST_DEVICE_ROWS && !tallies_find(devices, key))
			key = OTHER_DEVICES;
		add_part(enter(sums, devices, key), record, length, record->device_count);
	}
}

static void add_to_days(struct tallies *days, const struct history_record *record, nanos start, nanos end)
{
	for (size_t i = MAX(position_of(days, start / SECOND + 1), 1) - 1; i < days->count; i++) {
		nanos stop = i + 1 < days->count ? MIN((nanos)days->rows[i + 1].key * SECOND, end) : end;

		add_part(&days->rows[i], record, stop - start, 1);
		if (stop == end)
			return;
		start = stop;
	}
}

static void add_lease(struct sums *sums, uid_t user, const struct history_record *record)
{
	struct accounting *accounting = sums->accounting;
	nanos start = MAX(record->started, accounting->since);
	nanos end = record->started + record->duration;

	if (record->started < accounting->since && end <= accounting->since)
		return;
	add_part(&accounting->total, record, end - start, 1);
	add_part(enter(sums, &accounting->users, user), record, end - start, 1);
	add_to_devices(sums, record, end - start);
	add_to_days(&accounting->days, record, start, end);
}

static int by_id(const void *a, const void *b)
{
	return COMPARE(((const struct running_lease *)a)->record->lease,
		       ((const struct running_lease *)b)->record->lease);
}

/* A running lease may have a record already. It is counted afterwards, and goes on from that record. */
static void add_recorded(void *data, uid_t user, const struct history_record *record)
{
	struct sums *sums = data;
	struct running_lease wanted = { user, (struct history_record *)record };
	struct running_lease *running =
		sums->running_count > 0
			? bsearch(&wanted, sums->running, sums->running_count, sizeof wanted, by_id)
			: NULL;

	if (running && running->user == user && history_same_lease(running->record, record))
		history_continue(running->record, record);
	else
		add_lease(sums, user, record);
}

static void find_running(struct sums *sums, const struct ledger *ledger, enum accounting_extent extent)
{
	FOR_EACH_LEASE (lease, ledger) {
		SCOPED_MEMORY struct history_record *record = history_record_of(ledger, lease, false);
		struct tally *row = record ? enter(sums, &sums->accounting->users, lease_owner(lease)) : NULL;

		if (!row)
			continue;
		row->held += record->amount;
		if (extent == UP_TO_NOW && history_is_possible(record, sums->accounting->until) &&
		    APPEND(sums->running, sums->running_count))
			sums->running[sums->running_count - 1] =
				(struct running_lease){ row->key, MOVE(record) };
	}
	SORT(sums->running, sums->running_count, by_id);
}

/* Days are not all of one length, so mktime is asked for each. */
static void enter_days(struct sums *sums)
{
	struct accounting *accounting = sums->accounting;
	struct tm first = { 0 };

	tzset();
	localtime_r(&(time_t){ accounting->since / SECOND }, &first);
	for (int day = first.tm_mday;; day++) {
		struct tm date = {
			.tm_year = first.tm_year, .tm_mon = first.tm_mon, .tm_mday = day, .tm_isdst = -1
		};
		time_t start = mktime(&date);

		if (start > accounting->until / SECOND || (start < 0 && day > first.tm_mday))
			return;
		enter(sums, &accounting->days, MAX(start, 0));
	}
}

int accounting_read(struct accounting *accounting, const struct context *context, nanos since,
		    enum accounting_extent extent, struct error *error)
{
	struct sums sums = { .accounting = accounting };

	*accounting = (struct accounting){ .since = since, .until = clock_calendar() };
	enter_days(&sums);
	FOR_EACH_DEVICE (device, &context->inventory)
		enter(&sums, &accounting->devices, device_key(device));
	find_running(&sums, context->ledger, extent);

	int result = history_read_all(&(struct history_reader){ add_recorded, &sums, accounting->until },
				      context->ledger, error);

	for (size_t i = 0; i < sums.running_count; i++) {
		add_lease(&sums, sums.running[i].user, sums.running[i].record);
		free(sums.running[i].record);
	}
	free(sums.running);
	return sums.is_out_of_memory ? fail_memory(error) : result;
}

void accounting_free(struct accounting *accounting)
{
	free(accounting->users.rows);
	free(accounting->devices.rows);
	free(accounting->days.rows);
	*accounting = (struct accounting){ 0 };
}

const char *accounting_device_id(const struct context *context, uint64_t key)
{
	const struct device *device = inventory_find_key(&context->inventory, key);
	int index = ledger_find_device(context->ledger, key);

	if (device)
		return device->id;
	return index < 0 ? NULL : context->ledger->devices[index].id;
}
