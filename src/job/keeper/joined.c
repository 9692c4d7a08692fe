/*
 * What uses a lease without descending from its job: inner leases, as of `--in`, and processes that were
 * given the lease's variables, as in an editor. They keep the lease alive, and are ended with it.
 */
#include "base/log.h"
#include "job/keeper/keeper.h"
#include "lease/inside.h"
#include "lease/status.h"

#define ASKING_PERIOD (200 * MILLISECOND)
#define REPAIR_TIME (2 * SECOND) /* a lease puts its record back within this */

struct search {
	const struct keeper *keeper;
	const struct inventory *reading; /* or NULL */
};

static bool is_listed(const struct search *search, pid_t pid)
{
	FOR_EACH_BIT (i, lease_devices(search->keeper->lease)) {
		const struct device *leased = &search->keeper->context->inventory.devices[i];
		const struct device *device = inventory_find_key(search->reading, device_key(leased));

		for (size_t p = 0; device && p < device->process_count; p++)
			if (device->processes[p].pid == pid)
				return true;
	}
	return false;
}

static bool is_of_program(const struct keeper *keeper, pid_t pid)
{
	return keeper->program && (pid == keeper->program || process_descends_from(pid, keeper->program));
}

/* The terminal or the editor that hands down the variables is not on a device, and so is left alone. */
static bool has_joined(const struct process *process, const void *data)
{
	const struct search *search = data;

	if (processes_have_same(&search->keeper->joined.processes, process))
		return true;
	if (!search->reading || !is_listed(search, process->pid) ||
	    process_descends_from(process->pid, getpid()))
		return false;
	return is_of_program(search->keeper, process->pid) ||
	       (process_owner(process->pid) == getuid() &&
		process_inherits_lease(process->pid, lease_id(search->keeper->lease)));
}

void joined_search(struct keeper *keeper, const struct inventory *reading)
{
	struct processes found = processes_find(has_joined, &(struct search){ keeper, reading });

	processes_free(&keeper->joined.processes);
	keeper->joined.processes = found;
}

static bool any_runs(const struct processes *processes)
{
	for (size_t i = 0; i < processes->count; i++)
		if (process_still_runs(&processes->items[i]))
			return true;
	return false;
}

/* Few leases have such processes, so the driver is asked only if the monitor has seen one. */
static bool processes_remain(struct keeper *keeper)
{
	struct joined *joined = &keeper->joined;
	SCOPED_INVENTORY reading = { 0 };

	if (any_runs(&joined->processes))
		return true;

	struct usage usage = lease_last_usage(keeper->lease);

	if (!usage.latest.has_joined || usage.measured_at <= joined->searched_at)
		return false;
	inventory_discover(&reading, &keeper->context->machine, 0, &(struct error){ 0 });
	joined->searched_at = clock_now();
	joined_search(keeper, &reading);
	return any_runs(&joined->processes);
}

void joined_add(struct joined *joined, pid_t pid)
{
	struct processes *processes = &joined->processes;
	struct process process;

	if (!processes_have(processes, pid) && process_read(&process, pid) &&
	    APPEND(processes->items, processes->count))
		processes->items[processes->count - 1] = process;
}

/*
 * A record may be false. So a keeper is asked by this lease's id, which means nothing to a wrong one, and a
 * program with no keeper is ended only if the kernel shows that it is inside. The job's descendants are ended
 * in their turn.
 */
static void ask_to_end(struct keeper *keeper, uint32_t id)
{
	struct lease_processes inner;

	if (!lease_find_processes(&inner, keeper->context, id) ||
	    !process_may_hold_lease(keeper->context, inner.keeper) ||
	    process_descends_from(inner.keeper, getpid()))
		return;
	if (inner.has_keeper)
		signal_cancel(inner.keeper, lease_id(keeper->lease));
	else if (process_inherits_lease(inner.keeper, lease_id(keeper->lease)) ||
		 is_of_program(keeper, inner.keeper))
		joined_add(&keeper->joined, inner.keeper);
}

static bool has_inner_leases(const struct keeper *keeper)
{
	SCOPED_TEXT names = { 0 };

	lease_describe_inner(&names, keeper->lease);
	return names.length > 0;
}

static bool leases_remain(struct keeper *keeper)
{
	struct joined *joined = &keeper->joined;
	SCOPED_KEYS inner = { 0 };

	if (lease_seal(keeper->lease))
		return false;
	joined->must_leave |= joined->holds_up_job && !has_inner_leases(keeper);
	if (!joined->must_leave)
		return true;
	if (clock_now() < joined->ask_at)
		return joined->has_leases || joined->has_peers;
	joined->has_peers =
		lease_shut(keeper->lease, &inner, joined->is_all_left && !any_runs(&joined->processes));
	joined->seen_at = inner.count > 0 || joined->has_peers ? clock_now() : joined->seen_at;
	/* Something still has the lock, so those that were here may only have lost their records. */
	joined->has_leases =
		inner.count > 0 || (!joined->has_peers && clock_now() < joined->seen_at + REPAIR_TIME);
	joined->ask_at = deadline_after(joined->outlasts_job && !joined->has_leases ? 5 * ASKING_PERIOD
										    : ASKING_PERIOD);
	for (size_t i = 0; i < inner.count; i++)
		ask_to_end(keeper, inner.items[i]);
	context_forget_leases(keeper->context);
	return joined->has_leases || joined->has_peers;
}

bool joined_remain(struct keeper *keeper)
{
	return processes_remain(keeper) || leases_remain(keeper);
}

bool joined_are_leaving(const struct keeper *keeper)
{
	const struct joined *joined = &keeper->joined;

	return joined->must_leave &&
	       (!joined->has_peers || joined->has_leases || any_runs(&joined->processes));
}

void joined_end(struct keeper *keeper)
{
	struct joined *joined = &keeper->joined;

	if (joined->must_leave) {
		leases_remain(keeper);
	} else if (!any_runs(&joined->processes)) {
		joined->kill_at = 0;
		termination_free(&joined->termination);
		return;
	}
	if (!processes_remain(keeper) || !termination_is_due(&joined->termination, joined->kill_at))
		return;
	joined->kill_at = joined->kill_at ?: deadline_after(keeper_grace(keeper));
	joined_search(keeper, NULL);
	terminate(&joined->termination, &joined->processes, keeper->spec->signal, joined->kill_at);
}

/* One at a time, since the rest may then fit. The processes that carry the variables go together. */
void joined_enforce(struct keeper *keeper, const struct inventory *reading)
{
	struct joined *joined = &keeper->joined;
	struct greediest inner = lease_find_greediest(keeper->lease, reading);
	SCOPED_TEXT names = { 0 };

	if (!inner.is_over_booking || joined->kill_at)
		return;
	joined_search(keeper, reading);

	/* As a signed number UNKNOWN is -1, so memory that is not known ends nothing. */
	int64_t memory = (int64_t)lease_sample(keeper->lease, reading, &joined->processes).memory;

	if (memory >= MAX(inner.excess, 1)) {
		processes_describe(&names, &joined->processes);
		log_message("ending %s, since the lease uses more than it has booked (--enforce)",
			    text_string(&names));
		joined->kill_at = deadline_after(keeper_grace(keeper));
	} else if (inner.id && context_read_leases(keeper->context, &(struct error){ 0 }) == 0) {
		ask_to_end(keeper, inner.id);
	}
	context_forget_leases(keeper->context);
}

void joined_describe(struct text *out, struct keeper *keeper)
{
	lease_describe_inner(out, keeper->lease);
	if (!processes_remain(keeper))
		return;
	text_separate(out, ", ");
	processes_describe(out, &keeper->joined.processes);
}
