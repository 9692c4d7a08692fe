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

static const struct lease_record *find_by_prefix(const struct ledger *ledger, const char *prefix,
						 struct error *error)
{
	const struct lease_record *match = NULL;
	size_t matches = 0;

	FOR_EACH_LEASE (record, ledger) {
		if (strlen(prefix) >= 4 && after_prefix(lease_id_label(record->id).text, prefix)) {
			match = record;
			matches++;
		}
	}
	if (matches == 1)
		return match;
	fail(error, ERROR_SYSTEM, "'allot ps' shows the ids", "%s '%s'",
	     matches ? "several leases start with" : "no lease or waiter has the id", prefix);
	return NULL;
}

static bool ask(const struct ledger *ledger, const struct lease_record *record, pid_t pid)
{
	if (record->pid_namespace != process_namespace() || pid <= 0 || pid == getpid() ||
	    !process_has_open(pid, ledger->device, ledger->inode))
		return false;
	signal_send_cancel(pid, record->id);
	return true;
}

/* A job's next keeper may be another process than the one that was asked, so the request is repeated. */
static int cancel(struct context *context, uint32_t id, struct error *error)
{
	const struct ledger *ledger = &context->ledger;
	SCOPED(orphans_free) struct orphans orphans = { .ledger = ledger, .lease = id };
	nanos start = clock_now();
	nanos ask_at = start;
	bool reached = false;

	for (const struct lease_record *record;
	     (record = ledger_find_ticket(ledger, id)) || orphans_remain(&orphans);) {
		nanos waited = clock_now() - start;

		if (clock_now() >= ask_at) {
			ask_at = deadline_after(REQUEST_PERIOD);
			reached |= (record && (ask(ledger, record, record->keeper) ||
					       ask(ledger, record, record->launcher))) ||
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
		if (holders_read(context, error) < 0)
			return -1;
	}
	return 0;
}

static int cancel_named(struct context *context, const char *name, struct error *error)
{
	const struct lease_record *record =
		holders_read(context, error) < 0 ? NULL : find_by_prefix(&context->ledger, name, error);

	if (!record)
		return -1;
	if (record->uid != user_id() && user_id() != 0)
		return fail(error, ERROR_SYSTEM, "only they or root can cancel it",
			    "lease " LEASE_ID " belongs to %s", record->id, user_name(record->uid).text);
	return cancel(context, record->id, error);
}

int command_cancel(const struct settings *settings)
{
	SCOPED_CONTEXT context = NO_CONTEXT;
	struct error error;
	int status = EXIT_SUCCESS;

	if (!settings->operands[0]) {
		log_message("cancel needs the id of a lease; 'allot ps' shows them");
		return EXIT_USAGE;
	}
	if (open_context(&context, settings, &error) < 0)
		return report_error(&error);
	for (char **name = settings->operands; *name; name++)
		if (cancel_named(&context, *name, &error) < 0)
			status = report_error(&error);
	return status;
}
