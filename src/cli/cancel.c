/*
 * allot cancel
 *
 * Anyone can write to the ledger, so a pid in it is only a hint. A process is signalled when the kernel shows
 * that it has the ledger open, and then only with a request that means nothing to any but that lease's
 * keeper.
 */
#include "base/process.h"
#include "cli/commands.h"
#include "job/job.h"
#include "job/orphans.h"
#include "lease/holders.h"

#define POLL_PERIOD (20 * MILLISECOND)
#define REQUEST_PERIOD SECOND
#define PATIENCE (DEFAULT_GRACE + 5 * SECOND)

static const struct ticket *find_by_prefix(const struct ledger *ledger, const char *prefix,
					   struct error *error)
{
	const struct ticket *match = NULL;
	size_t matches = 0;

	FOR_EACH_TICKET (ticket, ledger) {
		if (strlen(prefix) >= 4 && after_prefix(lease_id_label(ticket->id).text, prefix)) {
			match = ticket;
			matches++;
		}
	}
	if (matches == 1)
		return match;
	fail(error, ERROR_SYSTEM, "'allot ps' shows the ids", "%s '%s'",
	     matches ? "several leases start with" : "no lease or waiter has the id", prefix);
	return NULL;
}

static bool ask(const struct ledger *ledger, const struct ticket *ticket, pid_t pid)
{
	if (ticket->pid_namespace != process_namespace() || pid <= 0 || pid == getpid() ||
	    process_owner(pid) != ticket->uid || !process_has_open(pid, ledger->device, ledger->inode))
		return false;
	signal_send_cancel(pid, ticket->id);
	return true;
}

/* A job's next keeper may be another process than the one that was asked, so the request is repeated. */
static int cancel(struct site *site, uint32_t id, struct error *error)
{
	const struct ledger *ledger = &site->ledger;
	SCOPED(orphans_free) struct orphans orphans = { .ledger = ledger, .lease = id };
	nanos start = clock_now();
	nanos ask_at = start;
	bool reached = false;

	for (const struct ticket *ticket;
	     (ticket = ledger_find_ticket(ledger, id)) || orphans_remain(&orphans);) {
		nanos waited = clock_now() - start;

		if (clock_now() >= ask_at) {
			ask_at = deadline_after(REQUEST_PERIOD);
			reached |= (ticket && (ask(ledger, ticket, ticket->keeper) ||
					       ask(ledger, ticket, ticket->launcher))) ||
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
		if (holders_read(site, error) < 0)
			return -1;
	}
	return 0;
}

static int cancel_named(struct site *site, const char *name, struct error *error)
{
	const struct ticket *ticket =
		holders_read(site, error) < 0 ? NULL : find_by_prefix(&site->ledger, name, error);

	if (!ticket)
		return -1;
	if (ticket->uid != getuid() && getuid() != 0)
		return fail(error, ERROR_SYSTEM, "only they or root can cancel it",
			    "lease " LEASE_ID " belongs to %s", ticket->id, user_name(ticket->uid).text);
	return cancel(site, ticket->id, error);
}

int command_cancel(const struct settings *settings)
{
	SCOPED_SITE site = NO_SITE;
	struct error error;
	int status = EXIT_SUCCESS;

	if (!settings->operands[0]) {
		remark("cancel needs the id of a lease; 'allot ps' shows them");
		return EXIT_USAGE;
	}
	if (open_site(&site, settings, &error) < 0)
		return report_error(&error);
	for (char **name = settings->operands; *name; name++)
		if (cancel_named(&site, *name, &error) < 0)
			status = report_error(&error);
	return status;
}
