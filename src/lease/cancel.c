/*
 * Anyone can write to the ledger, so a pid in it is only a hint. A process is signalled when the kernel shows
 * that it has the ledger open, and then only with a request that means nothing to any
 * but that lease's keeper.
 */
#include "lease/cancel.h"

#include "base/user.h"
#include "lease/orphans.h"
#include "lease/state/details.h"
#include "lease/state/devices.h"
#include "lease/state/liveness.h"

#define POLL_PERIOD (20 * MILLISECOND)
#define REQUEST_PERIOD SECOND
#define PATIENCE (DEFAULT_GRACE + 5 * SECOND)

bool signal_cancels(const struct signalfd_siginfo *signal, uint32_t lease_id)
{
	return (signal->ssi_signo == SIGNAL_CANCEL || signal->ssi_signo == SIGCONT) &&
	       signal->ssi_code == SI_QUEUE && (uint32_t)signal->ssi_int == lease_id;
}

static bool has_ledger_open(const struct ledger *ledger, const struct lease_record *record, pid_t pid)
{
	return record->pid_namespace == process_namespace() && pid > 0 && pid != getpid() &&
	       process_has_open(pid, ledger->device, ledger->inode);
}

static bool has_flag(const struct ledger *ledger, const struct lease_record *record, enum details_flags flag)
{
	struct details details = details_of_lease(ledger, ledger_slot(ledger, record), record->id);

	return details_have_flag(&details, flag);
}

/* An older liballot leaves no details. But every keeper blocks the signal, in order to read it. */
static bool has_no_keeper(const struct ledger *ledger, const struct lease_record *record)
{
	return has_flag(ledger, record, DETAILS_NO_KEEPER) ||
	       (has_ledger_open(ledger, record, record->keeper) &&
		!process_blocks(record->keeper, SIGNAL_CANCEL));
}

/* SIGCONT wakes a stopped keeper. It is read first, so it carries the id too, and is not passed on. */
bool signal_cancel(pid_t pid, uint32_t id)
{
	union sigval value = { .sival_int = (int)id };

	return sigqueue(pid, SIGNAL_CANCEL, value) == 0 && sigqueue(pid, SIGCONT, value) == 0;
}

static bool ask(const struct ledger *ledger, const struct lease_record *record, pid_t pid)
{
	return has_ledger_open(ledger, record, pid) && signal_cancel(pid, record->id);
}

static bool ask_keeper_or_launcher(const struct ledger *ledger, const struct lease_record *record)
{
	return ask(ledger, record, record->keeper) ||
	       (!has_flag(ledger, record, DETAILS_SHARED_LAUNCHER) && ask(ledger, record, record->launcher));
}

static const struct lease_record *find_alive(struct ledger *ledger, uint32_t id)
{
	struct lease_record *record = ledger_find_lease(ledger, id);

	return record && ledger_keep_if_alive(ledger, record) ? record : NULL;
}

/* A job's next keeper may be another process than the one that was asked, so the request is repeated. */
static int ask_until_gone(struct context *context, uint32_t id, struct error *error)
{
	SCOPED(orphans_free) struct orphans orphans = orphans_of(context, id, DEFAULT_GRACE);
	nanos start = clock_now();
	nanos ask_at = start;
	bool reached = false;

	for (const struct lease_record *record;
	     (record = find_alive(context->ledger, id)) || orphans_remain(&orphans);) {
		nanos waited = clock_now() - start;

		if (clock_now() >= ask_at) {
			ask_at = deadline_after(REQUEST_PERIOD);
			reached |= (record && ask_keeper_or_launcher(context->ledger, record)) ||
				   orphans_end(&orphans);
		}
		if (!reached && waited > 2 * REQUEST_PERIOD)
			return fail(error, ERROR_SYSTEM,
				    "cancel it from where it was started, a container perhaps",
				    "the processes of lease " LEASE_ID " cannot be seen from here", id);
		if (waited > PATIENCE)
			return fail(error, ERROR_SYSTEM, "it is released once they are gone",
				    "lease " LEASE_ID
				    " was told to end, but some of its processes are still there",
				    id);
		clock_sleep(POLL_PERIOD);
		if (context_read_leases(context, error) < 0)
			return -1;
	}
	return 0;
}

void lease_ask_to_end(const struct context *context, uint32_t id)
{
	const struct lease_record *record = ledger_find_lease(context->ledger, id);

	if (record && !has_no_keeper(context->ledger, record))
		ask_keeper_or_launcher(context->ledger, record);
}

int lease_cancel(struct context *context, uint32_t id, struct error *error)
{
	const struct lease_record *record = ledger_find_lease(context->ledger, id);

	if (!record)
		return 0;
	if (lease_owner(record) != user_id() && user_id() != 0)
		return fail(error, ERROR_SYSTEM, "only they or root can cancel it",
			    "lease " LEASE_ID " belongs to %s", record->id,
			    user_name(lease_owner(record)).text);
	if (has_no_keeper(context->ledger, record))
		return fail(error, ERROR_SYSTEM, "have that program release it, or end the program",
			    "lease " LEASE_ID " is a library lease, with no job for allot to end: pid %d "
			    "(%.40s) took it for itself",
			    record->id, record->keeper, record->command);
	return ask_until_gone(context, record->id, error);
}
