#include "lease/enter.h"

#include <sys/random.h>

#include "base/hash.h"
#include "lease/cards.h"
#include "lease/locks.h"
#include "lease/review.h"

/* At random, so that an id that leaked from another node or an earlier boot matches nothing. */
static uint32_t new_id(const struct ledger *ledger)
{
	uint32_t id = 0;

	while (id == 0 || ledger_find_ticket(ledger, id))
		if (getrandom(&id, sizeof id, GRND_NONBLOCK) != sizeof id)
			id = hash_mix(getpid(), clock_calendar());
	return id;
}

static int take_free_slot(const struct ledger *ledger, int fd)
{
	for (int slot = 0; slot < MAX_LEASES; slot++)
		if (((uint32_t)slot >= ledger->header.lease_count ||
		     ledger->leases[slot].state == RECORD_NONE) &&
		    slot_take(fd, slot))
			return slot;
	return -1;
}

static int take_slot(struct lease *lease, struct error *error)
{
	struct ledger *ledger = &lease->context->ledger;
	SCOPED_FD fd = ledger_open_for_locks(ledger);

	if (fd < 0)
		return fail_errno(error, NULL, "cannot open the lease state in %s", ledger->folder.path);

	int slot = take_free_slot(ledger, fd);

	if (slot < 0) {
		review_drop_dead(ledger, true);
		slot = take_free_slot(ledger, fd);
	}
	if (slot < 0)
		return fail(error, ERROR_SYSTEM,
			    "put the commands in a list for 'allot map', which queues one at a time",
			    "this machine has %d leases and waiters already, the most that allot handles",
			    MAX_LEASES);
	close_fd(&lease->lock_fd);
	close_fd(&lease->wake_fd);
	lease->lock_fd = move_fd(&fd);
	lease->locked_inode = ledger->inode;
	lease->slot = slot;
	return 0;
}

int lease_enter(struct lease *lease, const struct bitset *devices, struct error *error)
{
	struct context *context = lease->context;
	struct ledger *ledger = &context->ledger;
	bool was_lost = lease->slot >= 0 && !ledger_find_ticket(ledger, lease->record.id);
	bool new_file = lease->slot < 0 || lease->locked_inode != ledger->inode;

	if (new_file && take_slot(lease, error) < 0)
		return -1;
	if (lease->record.id == 0)
		lease->record.id = new_id(ledger);
	lease->record.cards = (struct bitset){ 0 };
	FOR_EACH_BIT (i, devices) {
		int card = cards_enter(ledger, &context->machine, &context->inventory.devices[i]);

		if (card < 0)
			return fail_memory(error);
		bitset_add(&lease->record.cards, card);
		/* Other leases went with this one, and their keepers need time to put them back. */
		if (was_lost && new_file && ledger->cards[card].doubted_at == 0) {
			ledger->cards[card].doubted_at = clock_now();
			ledger_put_card(ledger, card);
		}
	}
	if (was_lost && ledger->header.round < lease->round) {
		ledger->header.round = lease->round;
		ledger_put_header(ledger);
	}
	lease->round = ledger->header.round;
	return 0;
}
