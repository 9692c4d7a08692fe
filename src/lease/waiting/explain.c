/* One short line for a waiter: what is in its way, when it may start, and what would start at once. */
#include <inttypes.h>

#include "base/user.h"
#include "base/when.h"
#include "lease/private.h"
#include "lease/reservations/rows.h"
#include "lease/reservations/status.h"
#include "lease/slices/makers.h"
#include "lease/slices/placements.h"
#include "lease/state/devices.h"
#include "lease/status.h"
#include "policy/queue/reservations.h"

/* The ledger may have a later or a fuller reading of the device than this process has. */
static void describe_reading(struct text *out, const struct lease *lease, const struct device_record *record)
{
	if (record->flags & DEVICE_FAILED)
		text_add(out, "no longer usable");
	else if (record->host_use && lease->record.memory)
		text_printf(out, "the host uses %s of its memory",
			    format_size(memory_of_share(record->host_use, record->memory)).text);
	else if (record->outside)
		text_add(out, "outside use");
	else if (device_is_doubted(record, clock_now()))
		text_add(out, "perhaps held by jobs whose records were lost, "
			      "which get two seconds to put them back");
}

/* The first reservation that keeps the device from the waiter, although it does not have it yet; or NULL. */
static const struct reservation *coming_reservation(const struct lease *lease,
						    const struct schedule *schedule, int index)
{
	const struct waiter *own = schedule_find(schedule, lease->locks.row);

	FOR_EACH_RESERVATION (each, schedule)
		if (own && index >= 0 && bitset_has(&each->kept, index) &&
		    !bitset_has(own->request.candidates, index))
			return each;
	return NULL;
}

static void describe_obstacle(struct text *out, const struct lease *lease, const struct schedule *schedule,
			      int position)
{
	const struct context *context = lease->context;
	const struct device *device = &context->inventory.devices[position];
	int index = ledger_index_of(context->ledger, device);
	int kept_for = index >= 0 && (size_t)index < schedule->device_count ? schedule->idle_for[index] : -1;
	const struct reservation *coming = coming_reservation(lease, schedule, index);

	if (bitset_has(&lease->wait.drained, position)) {
		drain_describe(out, drains_find(&context->drains, device, lease->record.uid));
		return;
	}
	describe_holders(out, context, device, true);
	if (out->length == 0 && index >= 0)
		describe_reading(out, lease, &context->ledger->devices[index]);
	if (out->length == 0 && coming)
		text_printf(out, "reserved by %s from %s", user_name(coming->user).text,
			    format_when(context->ledger->leases[coming->row].since, clock_calendar()).text);
	if (out->length == 0 && kept_for >= 0 && kept_for != lease->locks.row)
		text_printf(out, "kept for %s (" LEASE_ID ")",
			    user_name(lease_owner(&context->ledger->leases[kept_for])).text,
			    context->ledger->leases[kept_for].id);
}

/*
 * Only one device is named. One that has no lease goes first, since its user may wonder why that is not free.
 */
static void describe_obstacles(struct text *out, const struct lease *lease, const struct schedule *schedule)
{
	const struct context *context = lease->context;
	struct bitset devices = placements_slices_in_way(lease);
	uint32_t entered = context->ledger->entered_reservation;
	const struct device *named = NULL;
	bool named_has_lease = true;
	SCOPED_TEXT why = { 0 };
	size_t count = 0;

	bitset_unite(&devices, &lease->wait.candidates);
	bitset_unite(&devices, &lease->wait.drained);
	FOR_EACH_BIT (i, &devices) {
		const struct device *device = &context->inventory.devices[i];
		bool has_lease = ledger_booked(context->ledger, ledger_index_of(context->ledger, device)) > 0;
		const struct lease_record *reservation =
			reserved_find_holder(context->ledger, ledger_index_of(context->ledger, device));
		SCOPED_TEXT obstacle = { 0 };

		/* With --in, only the reservation's cards would do. */
		if (entered && (!reservation || reservation->id != entered))
			continue;
		describe_obstacle(&obstacle, lease, schedule, i);
		count += obstacle.length > 0;
		if (obstacle.length == 0 || (named && (has_lease || !named_has_lease)))
			continue;
		named = device;
		named_has_lease = has_lease;
		text_truncate(&why, 0);
		text_add(&why, text_string(&obstacle));
	}
	if (named)
		text_printf(out, "; %s %s: %s", device_noun(named), device_label(named).text,
			    text_string(&why));
	if (count > 1)
		text_printf(out, "; %zu more taken", count - 1);
	if (lease->slice.drain && bitset_is_empty(&lease->wait.drained)) {
		text_add(out, "; a card that could have one is ");
		drain_describe(out, lease->slice.drain);
	}
}

static void describe_pools(struct text *out, const struct schedule *schedule, const struct waiter *own)
{
	FOR_EACH_DRAW(draw, &own->request)
	{
		const struct queue_device *pool = &schedule->devices[draw->device];
		uint64_t free = pool->capacity - MIN(pool->booked + pool->host_use, pool->capacity);
		bool is_ram = pool->pool == POOL_RAM || pool->pool == POOL_CGROUP;

		if (!(own->lacks & 1U << pool->pool))
			continue;
		if (draw->amount == UINT32_MAX) {
			text_add(out, "; others have booked the CPUs or RAM that this process may use");
			return;
		}
		if (is_ram)
			text_printf(out, "; %s of %s of RAM is free", format_size(free * MIB).text,
				    format_size(pool->capacity * MIB).text);
		else
			text_printf(out, "; %" PRIu64 " of %" PRIu64 " CPUs are free", free, pool->capacity);
		if (pool->host_use > 0)
			text_printf(out, ", with %s in outside use", format_size(pool->host_use * MIB).text);
	}
}

/* The devices have all of the pass's promises on them, so this is what one more request would find. */
static bool would_start(const struct schedule *schedule, const struct demand *request)
{
	struct judgement judgement;

	queue_judge(&judgement, schedule->devices, request);
	return judgement.verdict == VERDICT_GO;
}

/* The same for a waiter that was changed so, which reservations may leave other devices. */
static bool would_start_as(const struct lease *lease, const struct schedule *schedule, struct waiter changed)
{
	changed.request.candidates = &lease->record.devices;
	changed.request.displaces = false;
	changed.request.ends_by = deadline_after(changed.request.duration ?: FOREVER);

	struct bitset allowed = reservations_allow(schedule, &changed, clock_now());

	changed.request.candidates = &allowed;
	return would_start(schedule, &changed.request);
}

/* The longest --timeout, in whole minutes, that lets the waiter in ahead of a reservation; or 0. */
static nanos timeout_that_fits(const struct lease *lease, const struct schedule *schedule, struct waiter own)
{
	nanos longest = 0;

	FOR_EACH_RESERVATION (each, schedule) {
		nanos timeout = (each->from - clock_now() - lease->record.grace) / MINUTE * MINUTE - MINUTE;

		own.request.duration = timeout + lease->record.grace;
		if (timeout > 0 && would_start_as(lease, schedule, own))
			longest = timeout;
	}
	return longest;
}

static bool short_job_would_start(const struct lease *lease, const struct schedule *schedule,
				  struct demand request)
{
	const struct context *context = lease->context;
	struct bitset places = *request.candidates;
	size_t unused = 0;

	FOR_EACH_BIT (i, &lease->wait.if_short) {
		const struct device *device = &context->inventory.devices[i];
		int index = ledger_index_of(context->ledger, device);

		if (drains_find(&context->drains, device, lease->record.uid))
			continue;
		if (index >= 0)
			bitset_add(&places, index);
		unused += index < 0;
	}
	request.candidates = &places;
	return unused >= request.count || would_start(schedule, &request);
}

static void describe_alternative(struct text *out, const struct lease *lease, const struct schedule *schedule,
				 const struct waiter *own)
{
	const struct rules *rules = &lease->context->rules;
	bool is_limited = own->verdict == VERDICT_LIMITED;
	size_t free = bitset_count(&schedule->free);
	struct waiter preemptible = *own;
	nanos timeout = is_limited ? 0 : timeout_that_fits(lease, schedule, *own);

	preemptible.request.is_preemptible = true;
	if (own->request.is_preemptible || own->displaces || (lease->spec.flags & LEASE_NO_KEEPER))
		return;
	if (!is_limited && !lease->record.parent && !lease->request->all && !lease->wait.obstacle &&
	    rules_keep_off_short(rules, lease->request) &&
	    short_job_would_start(lease, schedule, own->request))
		text_printf(out, "; --timeout %s would start now", format_duration(rules->short_time).text);
	else if (timeout)
		text_printf(out, "; %s %s would start now", own->will_reserve ? "--for" : "--timeout",
			    format_duration(timeout).text);
	else if (!own->will_reserve && would_start_as(lease, schedule, preemptible))
		text_add(out, "; --preemptible would start now");
	else if (!is_limited && !own->lacks && free > 0 && free < own->request.count &&
		 !own->request.displaces)
		text_printf(out, "; -g %zu would start now", free);
}

static void describe_outlook(struct text *out, const struct lease *lease, const struct waiter *own)
{
	const struct rules *rules = &lease->context->rules;

	if (own->verdict == VERDICT_LIMITED) {
		text_printf(out, "; %s has max-gpus-per-user = %u", rules->path, rules->max_gpus_per_user);
	} else if (own->displaces) {
		text_add(out, "; preemptible jobs are giving way");
	} else if (own->verdict != VERDICT_GO && own->expected_start != FOREVER) {
		text_add(out, "; ");
		describe_expected_start(out, own->expected_start - clock_now());
	}
}

/* False if the lease is for no reservation, or that has all of its cards. */
static bool describe_own_reservation(struct text *out, const struct lease *lease)
{
	SCOPED_RESERVATIONS list = reservation_list_of(lease->context);
	const struct reservation_status *own =
		reservation_list_find(&list, lease_id_label(lease->record.reservation).text);

	if (!own || bitset_count(&own->cards) >= own->count)
		return false;
	text_add(out, "; its reservation ");
	if (!reservation_describe_delay(out, lease->context, own))
		text_printf(out, "is from %s", format_when(own->from, clock_calendar()).text);
	return true;
}

void lease_describe_wait(struct text *out, const struct lease *lease)
{
	const struct lease_record *record = &lease->record;
	SCOPED_SCHEDULE schedule = { .wants_every_start = true };
	bool is_judged = queue_schedule(&schedule, lease->context->ledger, record->parent, lease->locks.row);
	const struct waiter *own = is_judged ? schedule_find(&schedule, lease->locks.row) : NULL;

	if (request_is_for_slice(lease->request))
		text_printf(out, "a %s slice", lease->request->profile);
	else
		describe_amount(out, record->count, record->share, record->memory);
	describe_host_amount(out, record->host.cpus, lease_booked_ram(lease));
	if (record->reservation && describe_own_reservation(out, lease))
		return;
	if (lease->wait.obstacle)
		text_printf(out, "; the request can no longer be met: %s", lease->wait.obstacle);
	if (is_judged && !(own && own->verdict == VERDICT_LIMITED))
		describe_obstacles(out, lease, &schedule);
	if (own)
		describe_pools(out, &schedule, own);
	if (request_is_for_slice(lease->request))
		makers_describe(out, lease->context->ledger, &lease->context->cards.list);
	if (lease->wait.ahead > 0)
		text_printf(out, "; %zu ahead", lease->wait.ahead);
	else if (lease->locks.row < 0)
		text_add(out, "; its user has as many leases and waiters as allot takes at once");
	if (own) {
		describe_outlook(out, lease, own);
		describe_alternative(out, lease, &schedule, own);
	}
}
