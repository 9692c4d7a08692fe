#include "job/orphans.h"

#include <stdio.h>

#include "job/job.h"

static bool is_orphan(const struct process *process, const void *context)
{
	const struct orphans *orphans = context;
	char variable[32];

	for (size_t i = 0; i < orphans->known.count; i++)
		if (process_is_same(process, &orphans->known.items[i]))
			return true;
	snprintf(variable, sizeof variable, "ALLOT_LEASE=" LEASE_ID, orphans->lease);
	return process->pid != getpid() && process_has_variable(process->pid, variable) &&
	       process_has_open(process->pid, orphans->ledger->device, orphans->ledger->inode);
}

bool orphans_end(struct orphans *orphans)
{
	struct processes found = processes_find(is_orphan, orphans);

	processes_free(&orphans->known);
	orphans->known = found;
	if (found.count == 0)
		return false;
	if (orphans->kill_at == 0) {
		orphans->kill_at = deadline_after(DEFAULT_GRACE);
		processes_signal(&found, SIGTERM);
		processes_signal(&found, SIGCONT);
	} else if (clock_now() >= orphans->kill_at) {
		processes_signal(&found, SIGKILL);
	}
	return true;
}

bool orphans_remain(const struct orphans *orphans)
{
	for (size_t i = 0; i < orphans->known.count; i++) {
		const struct process *known = &orphans->known.items[i];
		struct process now;

		if (process_read(&now, known->pid) && process_is_same(&now, known) && now.state != 'Z')
			return true;
	}
	return false;
}

void orphans_free(struct orphans *orphans)
{
	processes_free(&orphans->known);
}
