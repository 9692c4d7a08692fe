#include "lease/state/processes.h"

#include "base/process.h"
#include "lease/state/details.h"
#include "lease/state/devices.h"

/* A process and its ancestors, the nearest first. */
struct ancestry {
	pid_t pids[DEEPEST_ANCESTRY];
	struct inner_pid inner[DEEPEST_ANCESTRY]; /* read only once a lease of another namespace turns up */
	size_t count;
	bool has_inner;
};

/* A keeper that was killed in the job's first moments has left the job's pid only in the details. */
static pid_t job_of(const struct ledger *ledger, const struct lease_record *record)
{
	pid_t job = record->job;

	if (job == 0 && (record->pid_namespace != process_namespace() || getpgid(record->keeper) < 0)) {
		struct details details = details_of_lease(ledger, ledger_slot(ledger, record), record->id);

		details_get(&details, DETAIL_JOB_PID, &job, sizeof job);
	}
	return job;
}

/* The ancestor's pid in the namespace that the lease was taken in, or 0. */
static pid_t pid_for_lease(struct ancestry *ancestry, size_t position, const struct lease_record *record,
			   uint64_t own_namespace)
{
	if (record->pid_namespace == own_namespace)
		return ancestry->pids[position];
	for (size_t i = 0; !ancestry->has_inner && i < ancestry->count; i++)
		ancestry->inner[i] = process_inner_pid(ancestry->pids[i]);
	ancestry->has_inner = true;

	struct inner_pid inner = ancestry->inner[position];

	/* Another user's namespace cannot be told. That the pid matches on this very device has to do. */
	return inner.namespace == 0 || inner.namespace == record->pid_namespace ? inner.pid : 0;
}

const struct lease_record *lease_of_process(const struct ledger *ledger, pid_t pid, int index)
{
	const struct lease_record *innermost = NULL;
	uint64_t namespace = process_namespace();
	struct ancestry ancestry = { 0 };

	for (; pid > 0 && ancestry.count < DEEPEST_ANCESTRY; pid = process_parent(pid))
		ancestry.pids[ancestry.count++] = pid;
	FOR_EACH_LEASE (record, ledger) {
		if (record->state != RECORD_HELD ||
		    (index >= 0 ? !bitset_has(&record->devices, index) : record->pid_namespace != namespace))
			continue;

		pid_t job = index >= 0 ? job_of(ledger, record) : record->job;

		/* Only a nearer ancestor can replace the one that was found. */
		for (size_t i = 0; i < ancestry.count; i++) {
			pid_t ancestor = pid_for_lease(&ancestry, i, record, namespace);

			if (ancestor > 0 && (ancestor == record->keeper || ancestor == job)) {
				innermost = record;
				ancestry.count = i;
			}
		}
	}
	return innermost;
}

bool lease_may_be_mistaken(const struct ledger *ledger, const struct lease_record *lease, pid_t pid,
			   int index)
{
	if (lease->pid_namespace == process_namespace() || process_inner_pid(pid).namespace != 0)
		return false;
	FOR_EACH_LEASE (other, ledger)
		if (other->state == RECORD_HELD && bitset_has(&other->devices, index) &&
		    other->pid_namespace != lease->pid_namespace &&
		    other->pid_namespace != process_namespace())
			return true;
	return false;
}

/* In a container, older drivers list the host's pids. gVisor lists all of a sandbox's use under pid 1. */
static bool cannot_be_traced(pid_t pid)
{
	return pid <= 1 || (getpgid(pid) < 0 && errno == ESRCH);
}

struct outside_use devices_outside_use(const struct ledger *ledger, const struct device *device,
				       struct process_owners *owners)
{
	int index = ledger_index_of(ledger, device);
	uint64_t booked = ledger_booked(ledger, index);
	bool memory_tells = device->memory.total != UNKNOWN && device->memory.free != UNKNOWN &&
			    !device->memory.unified && !device->memory.coherent &&
			    !device->memory.counts_others;

	*owners = (struct process_owners){ 0 };
	/* With no lease on the device every process is an outside one, traced or not. */
	for (size_t i = 0; booked > 0 && i < MIN(device->process_count, BITSET_SIZE); i++) {
		pid_t pid = device->processes[i].pid;

		if (lease_of_process(ledger, pid, index))
			bitset_add(&owners->leased, i);
		else if (memory_tells && cannot_be_traced(pid))
			bitset_add(&owners->untraced, i);
	}
	return judge_outside_use(device, owners, MIN(booked, WHOLE));
}
