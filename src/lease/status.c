#include "lease/status.h"

#include "base/process.h"
#include "base/user.h"
#include "lease/liveness.h"
#include "lease/observe/processes.h"
#include "lease/observe/use.h"
#include "lease/private.h"
#include "lease/queue/queue.h"
#include "lease/reservations/rows.h"
#include "lease/state/backlog.h"
#include "lease/state/devices.h"

pid_t local_pid(const struct context *context, pid_t pid)
{
	return machine_is_recording(&context->machine) ? 0 : pid;
}

uint32_t job_of_outside_process(const struct context *context, pid_t pid)
{
	const struct lease_record *record = lease_of_process(context->ledger, local_pid(context, pid), -1);

	return record ? record->id : 0;
}

struct leased_device leased_device_at(const struct context *context, int index)
{
	const struct device_record *record = &context->ledger->devices[index];
	const struct device *device = inventory_find_key(&context->inventory, record->key);

	/* This process's own id goes first, since another user's reading may have lacked the UUID. */
	return (struct leased_device){ device ? device->id : record->id, device ? device->index : -1,
				       device ? device->number : -1,
				       device ? device_noun(device) : "device" };
}

static void add_device(struct lease_status *lease, const struct context *context, int index)
{
	if (APPEND(lease->devices, lease->device_count))
		lease->devices[lease->device_count - 1] = leased_device_at(context, index);
}

bool process_is_in_reservation(const struct context *context, const struct device *device, pid_t pid)
{
	const struct lease_record *row =
		reserved_find_holder(context->ledger, ledger_index_of(context->ledger, device));

	return row && process_owner(local_pid(context, pid)) == row->uid;
}

static void add_usage(struct lease_status *lease, const struct ledger *ledger,
		      const struct lease_record *record)
{
	struct usage usage = lease->is_held ? usage_of(ledger, record) : (struct usage){ 0 };

	lease->guess = lease->is_auto ? packing_booking(&record->estimate, &usage) : UNKNOWN;
	lease->peak = usage.peak ?: UNKNOWN;
	lease->idle = usage_idle_time(&usage, clock_now());
	if (usage_is_recent(&usage, clock_now()))
		lease->utilization = usage.latest.utilization;
	/* This process's own reading replaces these, if it lists the job's processes. */
	if (usage_is_recent(&usage, clock_now()) && usage.latest.has_process) {
		lease->used = usage.latest.memory;
		lease->is_over_booking = usage.latest.is_over_booking;
	}
}

static void add_host(struct host_status *host, const struct ledger *ledger, const struct lease_record *record)
{
	struct host_usage usage = host_usage_of(ledger, record);
	SCOPED_TEXT list = { 0 };

	if (host_usage_is_recent(&usage, clock_now()))
		host->usage = usage;
	if (host->cpus == 0)
		return;

	struct bitset cpus = cpus_note_read(ledger, notes_of(ledger, record));

	bitset_format(&list, &cpus);
	host->cpu_list = text_take(&list);
}

/* All are converted alike, so that they keep their order. */
static nanos by_calendar(const struct machine_status *status, nanos time)
{
	return time > 0 && time < FOREVER / 2 ? time + status->calendar_lead : 0;
}

static const char *keep_command(struct machine_status *status, const char *command)
{
	struct names *commands = &status->commands;

	return names_add(commands, command, LONGEST_COMMAND) < 0 ? "" : commands->items[commands->count - 1];
}

static void add_text(struct machine_status *status, struct lease_status *lease, const struct ledger *ledger,
		     const struct lease_record *record)
{
	struct lease_text text = text_of(ledger, record);

	lease->command = keep_command(status, text.command);
	COPY(lease->name, text.name);
	COPY(lease->profile, text.profile);
	lease->job = record->pid_namespace == process_namespace() ? text.job : 0;
	lease->port = text.port;
	lease->progress = text.progress;
	lease->task = text.task;
	lease->is_paused = text.is_paused;
	lease->deadline = by_calendar(status, text.deadline);
	if (text.detail[0] && lease->is_held)
		lease->leftovers = strdup(text.detail);
	else if (text.detail[0] && bitset_is_empty(&record->devices))
		lease->obstacle = strdup(text.detail);
}

/* As far as the record alone tells. */
static struct lease_status *add_record(struct machine_status *status, const struct ledger *ledger,
				       const struct lease_record *record)
{
	struct lease_status *lease = APPEND(status->leases, status->lease_count);
	int first = bitset_next(&record->devices, 0);

	if (!lease)
		return NULL;

	uint64_t memory = first < 0 ? UNKNOWN : ledger->devices[first].memory ?: UNKNOWN;

	*lease = (struct lease_status){
		.id = record->id,
		.parent = record->parent,
		.is_held = record->state == RECORD_HELD,
		.user = lease_owner(record),
		.launcher = record->launcher,
		.has_keeper = !(record->flags & RECORD_NO_KEEPER),
		.is_sweep = record->flags & RECORD_SWEEP,
		.sweep = record->sweep,
		.since = by_calendar(status, record->started_at),
		.count = record->count,
		.share = record->share,
		.memory = record->memory,
		.booked = first < 0 ? (record->memory || record->count == 0 ? 0 : record->share)
				    : lease_share_of(record, &ledger->devices[first]),
		.is_auto = record->flags & RECORD_AUTO,
		.guess = UNKNOWN,
		.used = UNKNOWN,
		.peak = UNKNOWN,
		.utilization = UNKNOWN,
		.idle = -1,
		.host = { record->host.cpus, record->host.ram * MIB },
		.needs_drained = record->flags & RECORD_NEEDS_DRAINED,
		.is_preemptible = record->flags & RECORD_PREEMPTIBLE,
	};
	lease->booked_memory = memory_needed(lease->booked, record->memory, memory);
	return lease;
}

static struct lease_status *add_lease(struct machine_status *status, const struct ledger *ledger,
				      const struct lease_record *record)
{
	struct lease_status *lease = add_record(status, ledger, record);

	if (lease) {
		add_text(status, lease, ledger, record);
		add_usage(lease, ledger, record);
	}
	if (lease && lease->is_held)
		add_host(&lease->host, ledger, record);
	return lease;
}

static struct lease_record record_of_entry(const struct backlog_entry *entry)
{
	return (struct lease_record){ .id = entry->id,
				      .state = RECORD_WAITING,
				      .flags = entry->flags,
				      .count = entry->count,
				      .share = MIN(entry->share, WHOLE),
				      .memory = entry->memory,
				      .started_at = entry->arrived_at,
				      .pid_namespace = entry->pid_namespace,
				      .uid = entry->uid,
				      .launcher = entry->keeper,
				      .keeper = entry->keeper };
}

static int by_age(const void *a, const void *b)
{
	return COMPARE(((const struct lease_status *)a)->since, ((const struct lease_status *)b)->since);
}

/* An entry has no text, so the command is what follows the dashes in its process's own arguments. */
static void add_backlog(struct machine_status *status, struct ledger *ledger)
{
	size_t first = status->lease_count;

	FOR_EACH_ENTRY (entry, ledger) {
		struct lease_record record = record_of_entry(entry);
		struct lease_status *lease =
			backlog_is_alive(ledger, entry) ? add_record(status, ledger, &record) : NULL;
		SCOPED_TEXT words = { 0 };

		if (!lease)
			continue;
		if (record.pid_namespace == process_namespace())
			process_describe_command(&words, &(struct process){ .pid = record.keeper });

		const char *dashes = strstr(text_string(&words), " -- ");

		lease->command = keep_command(status, dashes ? dashes + strlen(" -- ") : text_string(&words));
		lease->verdict = VERDICT_WAIT;
	}
	SORT(status->leases + first, status->lease_count - first, by_age);
}

static void add_waiters(struct machine_status *status, struct context *context, uint32_t scope)
{
	SCOPED_SCHEDULE schedule = { .wants_every_start = true };

	if (!queue_has_waiters(context->ledger, scope) ||
	    !queue_schedule(&schedule, context->ledger, scope, -1))
		return;
	FOR_EACH_WAITER (waiter, &schedule) {
		const struct lease_record *record = &context->ledger->leases[waiter->row];
		struct lease_status *lease = add_lease(status, context->ledger, record);

		if (!lease)
			return;
		lease->verdict = waiter->verdict;
		lease->lacks = waiter->lacks;
		lease->displaces = waiter->displaces;
		lease->is_barred = waiter->is_barred;
		if (waiter->verdict != VERDICT_GO && !waiter->displaces) {
			lease->expected_start = by_calendar(status, waiter->expected_start);
			lease->latest_start = by_calendar(status, waiter->latest_start);
		}
		FOR_EACH_BIT (d, &record->devices)
			if (schedule.idle_for[d] == waiter->row && !schedule.devices[d].slice.is_placement)
				add_device(lease, context, d);
	}
}

static void add_outside(struct machine_status *status, struct outside_process process)
{
	if (APPEND(status->outside, status->outside_count))
		status->outside[status->outside_count - 1] = process;
}

static void add_outside_use(struct machine_status *status, const struct context *context,
			    const struct device *device)
{
	struct process_owners owners;
	struct outside_use use = devices_outside_use(context->ledger, device, &owners);

	for (size_t i = 0; i < MIN(device->process_count, BITSET_SIZE); i++) {
		const struct device_process *process = &device->processes[i];

		if (is_outside_user(device, i, &owners, use) &&
		    !process_is_in_reservation(context, device, process->pid))
			add_outside(status, (struct outside_process){
						    device, process->pid, process->memory,
						    job_of_outside_process(context, process->pid) });
	}
	if (use.unexplained)
		add_outside(status, (struct outside_process){ device, 0, use.unexplained, 0 });
}

/* A lease's figures from this reading replace those of the monitor's last one. */
static void add_use(struct machine_status *status, struct key_set *replaced, const struct ledger *ledger,
		    const struct device *device)
{
	SCOPED_DEVICE_USE use = device_use_of(ledger, device);

	for (const struct lease_use *own = use.leases; own && own < use.leases + use.count; own++) {
		struct lease_status *lease = status->leases;
		bool is_first = !key_set_has(replaced, own->lease->id);

		while (lease < status->leases + status->lease_count && lease->id != own->lease->id)
			lease++;
		if (lease == status->leases + status->lease_count || own->memory == UNKNOWN)
			continue;
		key_set_add(replaced, lease->id);
		lease->used = is_first ? own->memory : MAX(lease->used, own->memory);
		lease->peak = lease->peak == UNKNOWN ? lease->used : MAX(lease->peak, lease->used);
		lease->is_over_booking =
			(!is_first && lease->is_over_booking) || use_over_booking(device, own) > 0;
	}
}

struct machine_status machine_status_of(struct context *context)
{
	struct ledger *ledger = context->ledger;
	struct machine_status status = { .calendar_lead = clock_calendar() - clock_now() };
	SCOPED_KEYS replaced = { 0 };

	ledger_drop_dead(ledger, CHECK_EVERY_LOCK);
	FOR_EACH_LEASE (record, ledger) {
		struct lease_status *lease =
			record->state == RECORD_HELD ? add_lease(&status, ledger, record) : NULL;

		if (!lease)
			continue;

		FOR_EACH_BIT (d, &record->devices)
			add_device(lease, context, d);
	}
	SORT(status.leases, status.lease_count, by_age);

	size_t held = status.lease_count;

	add_waiters(&status, context, 0);
	for (size_t i = 0; i < held; i++)
		add_waiters(&status, context, status.leases[i].id);
	add_backlog(&status, ledger);
	FOR_EACH_DEVICE (device, &context->inventory) {
		add_use(&status, &replaced, ledger, device);
		add_outside_use(&status, context, device);
	}
	return status;
}

void machine_status_free(struct machine_status *status)
{
	for (size_t i = 0; i < status->lease_count; i++) {
		free(status->leases[i].devices);
		free(status->leases[i].obstacle);
		free(status->leases[i].leftovers);
		free(status->leases[i].host.cpu_list);
	}
	free(status->leases);
	free(status->outside);
	names_free(&status->commands);
}

struct host_status host_status_of(const struct machine_status *status, uid_t user)
{
	struct host_status sum = { 0 };

	for (size_t i = 0; i < status->lease_count; i++) {
		const struct lease_status *lease = &status->leases[i];

		if (!lease->is_held || lease->parent || (user != NO_USER && lease->user != user))
			continue;
		sum.cpus += lease->host.cpus;
		sum.ram += lease->host.ram;
		sum.usage.cpu_load += lease->host.usage.cpu_load;
		sum.usage.ram += lease->host.usage.ram;
	}
	return sum;
}

const struct lease_record *device_idles_for(const struct context *context, const struct device *device)
{
	struct ledger *ledger = context->ledger;
	int index = ledger_index_of(ledger, device);
	SCOPED_SCHEDULE schedule = { 0 };

	if (index < 0 || ledger_booked(ledger, index) >= WHOLE || !queue_has_waiters(ledger, 0) ||
	    !queue_schedule(&schedule, ledger, 0, -1))
		return NULL;
	return schedule.idle_for[index] < 0 ? NULL : &ledger->leases[schedule.idle_for[index]];
}

struct device_status device_status_of(const struct context *context, const struct device *device)
{
	const struct ledger *ledger = context->ledger;
	int index = ledger_index_of(ledger, device);
	const struct lease_record *waiter = device_idles_for(context, device);
	const struct lease_record *reservation = reserved_find_holder(ledger, index);
	struct process_owners owners;
	struct device_status status = {
		.kept_for = waiter ? waiter->id : 0,
		.reservation = reservation ? reservation->id : 0,
		.drain = drains_find(&context->drains, device, NO_USER),
		.is_busy = devices_outside_use(ledger, device, &owners).busy,
		.booked = MIN(ledger_booked(ledger, index), WHOLE),
	};

	FOR_EACH_LEASE (record, ledger)
		if (index >= 0 && record->state == RECORD_HELD && bitset_has(&record->devices, index))
			names_add(&status.lease_ids, lease_id_label(record->id).text, SIZE_MAX);
	return status;
}

bool lease_find_processes(struct lease_processes *found, const struct context *context, uint32_t id)
{
	struct ledger *ledger = context->ledger;
	struct lease_record *row = ledger_find_lease(ledger, id);
	const struct backlog_entry *entry = row ? NULL : backlog_find(ledger, id);

	if (row ? !ledger_keep_if_alive(ledger, row) : !entry || !backlog_is_alive(ledger, entry))
		return false;

	struct lease_record record = row ? *row : record_of_entry(entry);
	struct lease_text text = row ? text_of(ledger, row) : (struct lease_text){ 0 };

	*found = (struct lease_processes){ .user = lease_owner(&record),
					   .has_keeper =
						   !(record.flags & RECORD_NO_KEEPER) || text.library_keeper,
					   .is_waiting = record.state != RECORD_HELD,
					   .is_vacant = record.flags & RECORD_IS_VACANT,
					   .sweep = record.sweep,
					   .grace = MIN(MAX(record.grace, 0), FOREVER / 2) };
	/* The jobs inside it are ended with it, and each has a grace of its own. */
	FOR_EACH_LEASE (inner, ledger)
		if (inner->parent == id)
			found->grace = MAX(found->grace, MIN(inner->grace, LONGEST_GRACE));
	COPY(found->command, text.command);
	if (record.pid_namespace == process_namespace()) {
		found->keeper = text.library_keeper ?: record.keeper;
		found->launcher =
			(record.flags & RECORD_SHARED_LAUNCHER) || text.library_keeper ? 0 : record.launcher;
		found->job = text.job;
	}
	return true;
}

bool process_may_hold_lease(const struct context *context, pid_t pid)
{
	return pid > 0 && pid != getpid() &&
	       process_has_open(pid, context->ledger->device, context->ledger->files[FILE_LOCKS].inode);
}
