/* A lease's life outside the queue: its setting, its variables, its upkeep and its end. */
#include "lease/lease.h"

#include "base/process.h"
#include "base/user.h"
#include "lease/cards.h"
#include "lease/enter.h"
#include "lease/locks.h"
#include "lease/review.h"

#define BRIEF_PATIENCE (200 * MILLISECOND)

uint32_t lease_parse_id(const char *text)
{
	uint64_t id;

	return text && strlen(text) == 8 && scan_digits(&text, 16, &id) && !*text ? (uint32_t)id : 0;
}

/* The variable leaks through sbatch and tmux, so it counts only while that lease is alive on this node. */
const struct lease_record *lease_enclosing(const struct ledger *ledger)
{
	uint32_t id = lease_parse_id(getenv("ALLOT_LEASE"));
	const struct lease_record *record = id ? ledger_find_ticket(ledger, id) : NULL;

	return record && record->state == RECORD_HELD ? record : NULL;
}

int lease_resolve(const struct context *context, const struct request *request, struct bitset *candidates,
		  unsigned *count, struct error *error)
{
	const struct ledger *ledger = &context->ledger;
	const struct lease_record *enclosing = lease_enclosing(ledger);
	SCOPED_TEXT has = { 0 };

	for (size_t i = 0; enclosing && i < context->inventory.usable; i++) {
		int c = device_card(ledger, &context->inventory.devices[i]);

		if (c < 0 || !bitset_has(&enclosing->cards, c) ||
		    share_needed(request->share, request->memory, ledger->cards[c].memory) >
			    ticket_share_of(enclosing, &ledger->cards[c]))
			bitset_remove(candidates, i);
	}
	if (request_resolve(request, &context->inventory, candidates, count, error) == 0)
		return 0;
	if (!enclosing)
		return -1;
	describe_amount(&has, enclosing->count, enclosing->share, enclosing->memory);
	error->remedy = "ask for no more than that, or give the outer allot more";
	return fail_within(error, "inside lease " LEASE_ID " of %s", enclosing->id, text_string(&has));
}

struct lease lease_new(struct context *context, const struct lease_order *order)
{
	const struct request *request = order->request;
	struct lease lease = {
		.context = context, .order = *order, .slot = -1, .lock_fd = -1, .wake_fd = -1
	};

	lease.record = (struct lease_record){
		.flags = (request->ignore_busy ? RECORD_IGNORES_BUSY : 0) |
			 (order->reshapes ? RECORD_RESHAPES : 0),
		.share = request->share,
		.memory = request->memory,
		.arrived_at = clock_now(),
		.since = clock_calendar(),
		.pid_namespace = process_namespace(),
		.uid = user_id(),
		.launcher = order->launcher,
		.keeper = getpid(),
	};
	COPY(lease.record.command, order->command);
	return lease;
}

/* An allot inside the job must find this lease, from whichever folder it is started. */
static void anchor_state_folder(const struct folder *folder, struct env_changes *env)
{
	SCOPED_MEMORY char *absolute = folder->path[0] == '/' ? NULL : realpath(folder->path, NULL);

	if (absolute)
		env_set(env, "ALLOT_STATE_DIR", "%s", absolute);
}

int lease_environment(const struct lease *lease, enum id_style ids, struct env_changes *env,
		      struct error *error)
{
	const struct context *context = lease->context;
	SCOPED_MEMORY const struct device **devices =
		calloc(lease->record.count + 1, sizeof(struct device *));
	struct handover handover = {
		.inventory = &context->inventory, .devices = devices, .ids = ids, .share = 1
	};
	SCOPED_TEXT names = { 0 };

	if (!devices)
		return fail_memory(error);
	FOR_EACH_BIT (i, &lease->devices) {
		const struct device *device = &context->inventory.devices[i];
		uint64_t share = device->indivisible ? WHOLE
						     : share_needed(lease->record.share, lease->record.memory,
								    device->memory.total);

		devices[handover.count++] = device;
		handover.share = MIN(handover.share, (double)share / WHOLE);
		text_separate(&names, ",");
		text_add(&names, device->id);
	}
	env_set(env, "ALLOT_DEVICES", "%s", text_string(&names));
	env_set(env, "ALLOT_LEASE", LEASE_ID, lease->record.id);
	if (machine_is_simulated(&context->machine))
		env_set(env, "ALLOT_MACHINE", "%s", context->machine.name);
	anchor_state_folder(&context->ledger.folder, env);
	return vendors_hand_over(&handover, env, error);
}

static bool is_shown_as_is(const struct lease *lease)
{
	struct ledger_header header;
	struct lease_record shown;

	return lease->locked_inode == lease->context->ledger.inode &&
	       ledger_peek(&lease->context->ledger, lease->slot, &header, &shown) &&
	       shown.id == lease->record.id && shown.keeper == lease->record.keeper &&
	       shown.launcher == lease->record.launcher;
}

void lease_refresh(struct lease *lease)
{
	struct ledger *ledger = &lease->context->ledger;
	struct error error; /* there is nobody to tell, and the next call tries again */

	if (is_shown_as_is(lease) || ledger_begin(ledger, deadline_after(BRIEF_PATIENCE), &error) < 0)
		return;

	bool new_file = lease->locked_inode != ledger->inode;

	review_drop_dead(ledger, false);
	if (lease_enter(lease, &lease->devices, &error) == 0) {
		/* Should another have got in first, the ticket still keeps any more from doing so. */
		FOR_EACH_BIT (c, &lease->record.cards)
			if (new_file)
				share_take(lease->lock_fd, lease->record.parent, ledger->cards[c].key,
					   ticket_share_of(&lease->record, &ledger->cards[c]));
		ledger_put_ticket(ledger, lease->slot, &lease->record);
	}
	ledger_end(ledger, &error);
	ledger_forget(ledger);
}

void lease_release(struct lease *lease)
{
	if (lease->lock_fd < 0)
		return;

	struct ledger *ledger = &lease->context->ledger;
	struct error error;

	/* The locks first: they are the lease, and letting go of them waits for nobody. */
	for (size_t i = 0; i < lease->sysfs_lock_count; i++)
		sysfs_lock_drop(lease->sysfs_locks[i]);
	locks_drop_all(lease->lock_fd);
	lease_close(lease);
	if (ledger_begin(ledger, deadline_after(BRIEF_PATIENCE), &error) < 0)
		return;
	review_drop_dead(ledger, false);

	const struct lease_record *own = ledger_find_ticket(ledger, lease->record.id);

	if (own && own->state == RECORD_WAITING)
		ledger_drop_ticket(ledger, ledger_slot(ledger, own));
	review_and_wake(ledger, ledger_find_ticket(ledger, lease->record.parent) ? lease->record.parent : 0);
	ledger_end(ledger, &error);
}

void lease_close(struct lease *lease)
{
	for (size_t i = 0; i < lease->sysfs_lock_count; i++)
		close_fd(&lease->sysfs_locks[i]);
	free(MOVE(lease->sysfs_locks));
	lease->sysfs_lock_count = 0;
	close_fd(&lease->lock_fd);
	close_fd(&lease->wake_fd);
}
