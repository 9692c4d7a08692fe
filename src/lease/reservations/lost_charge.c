#include "lease/reservations/lost_charge.h"

#include "lease/history.h"

/* The part of a reservation that a reboot has taken out of the ledger. */
struct lost_time {
	const struct stored_reservation *stored;
	nanos until;
	nanos *blocked;   /* for each card that would do, how long after the start others still had it */
	uint64_t charged; /* to its user's jobs meanwhile */
};

static void add_lease(void *data, uid_t user, const struct history_record *record)
{
	struct lost_time *lost = data;
	const struct stored_reservation *stored = lost->stored;
	nanos end = MIN(record->started + record->duration, lost->until);
	nanos overlap = end - MAX(record->started, stored->from);

	if (overlap <= 0 || record->lease == stored->id)
		return;
	if (user == stored->user && !(record->flags & HISTORY_RESERVATION)) {
		lost->charged += gpu_time_of(record->amount, overlap);
		return;
	}
	/* A job with no recorded end was still running when the machine went down. */
	end = record->flags & (HISTORY_HAS_ENDED | HISTORY_RESERVATION) ? end : lost->until;
	for (size_t c = 0; c < stored->cards.count && !(record->flags & HISTORY_PREEMPTIBLE); c++)
		for (size_t i = 0; i < record->device_count; i++)
			if (record->devices[i] == stored->cards.items[c])
				lost->blocked[c] = MAX(lost->blocked[c], end - stored->from);
}

/* A reservation takes cards as they come free, so it is taken to have had those that others left first. */
uint64_t reservation_lost_charge(const struct context *context, const struct lease_record *row)
{
	const struct stored_reservation *stored = reservation_files_find(&context->reservations, row->id);
	nanos length = MIN(row->lost, row->duration);

	if (length <= 0 || !stored || stored->is_damaged)
		return 0;

	SCOPED_MEMORY nanos *blocked = calloc(stored->cards.count, sizeof *blocked);
	struct lost_time lost = { stored, stored->from + length, blocked, 0 };
	uint64_t amount = lease_amount(context->ledger, row) / MAX(bitset_count(&row->devices), 1);
	uint64_t time = 0;

	if (!blocked || history_read_all(&(struct history_reader){ add_lease, &lost, clock_calendar() },
					 context->ledger, &(struct error){ 0 }) < 0)
		return 0;
	SORT(blocked, stored->cards.count, compare_nanos);
	for (size_t c = 0; c < stored->count; c++)
		time += gpu_time_of(amount, length - blocked[c]);
	return time - MIN(lost.charged, time);
}
