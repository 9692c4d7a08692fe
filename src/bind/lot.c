#include "bind/lot.h"

#include "base/affinity.h"
#include "base/log.h"
#include "base/screen.h"
#include "vendor/vendors.h"

/*
 * For a rank that sees only its own devices. If the ranks have all of the node's between them, each device
 * brings its part of the cores. Otherwise there is no telling which of the hidden ones are another job's.
 */
static struct bitset cpus_of_own_devices(const struct binding *binding, const struct bitset *near)
{
	const struct inventory *inventory = binding->inventory;
	SCOPED_MEMORY const struct device **devices = calloc(inventory->count, sizeof(struct device *));
	struct deck whole = { .devices = devices };
	struct bitset cpus = { 0 };

	FOR_EACH_DEVICE (device, inventory)
		if (devices && device->vendor == binding->deck.devices[0]->vendor &&
		    device->reason != REASON_PARTITIONED)
			devices[whole.count++] = device;
	if (!devices || whole.count != binding->deck.count * binding->deck.ranks) {
		cpus = *near;
		bitset_intersect(&cpus, &binding->cores.cpus);
		return cpus;
	}
	whole.ranks = whole.count;
	deck_sort(&whole);
	for (size_t i = 0; i < whole.count; i++) {
		if (!device_is_usable(devices[i]))
			continue;

		struct bitset part = deck_cpus(&whole, i, &binding->cores);

		bitset_unite(&cpus, &part);
	}
	return cpus;
}

struct lot lot_of_rank(struct binding *binding, const struct rank *rank)
{
	const struct launcher *launcher = rank->launcher;
	struct deck *deck = &binding->deck;
	enum sight sight =
		launcher->sight ? launcher->sight(binding->inventory->usable, rank->count) : SIGHT_NODE;

	/* Neighbours may well see the same part, so blocks would give them the same device. */
	deck->in_turn = binding->cpus_only || sight == SIGHT_PART;

	struct lot lot = { .hand = sight == SIGHT_OWN ? (struct hand){ 0, deck->count }
						      : deck_hand(deck, rank->number) };
	struct bitset near = deck_cpus_near(deck, lot.hand);
	struct bitset own = affinity_of(0);

	if (binding->leaves_cpus || bitset_is_empty(&near))
		return lot;
	binding->cores.cpus = rank_common_cpus(rank);

	bool was_bound = !bitset_equals(&own, &binding->cores.cpus);

	if (!bitset_intersects(&near, &own))
		log_message("rank %zu keeps its CPUs, though none is near its GPU%s%s", rank->number,
			    was_bound && launcher->unbound ? "; let allot choose them, with " : "",
			    was_bound && launcher->unbound ? launcher->unbound : "");
	if (was_bound)
		return lot;
	lot.cpus = sight == SIGHT_OWN ? cpus_of_own_devices(binding, &near)
				      : deck_cpus(deck, rank->number, &binding->cores);
	return lot;
}

int lot_set_variables(struct env_changes *env, const struct binding *binding, struct hand hand,
		      struct error *error)
{
	const struct deck *deck = &binding->deck;
	SCOPED_MEMORY const struct device **shown = calloc(deck->count, sizeof(struct device *));
	struct handover handover = {
		.inventory = binding->inventory, .devices = shown, .ids = binding->ids, .share = 1
	};
	SCOPED_TEXT ids = { 0 };

	if (!shown)
		return fail_memory(error);
	for (size_t i = 0; i < (binding->keep_visible ? deck->count : hand.count); i++) {
		const struct device *device = deck->devices[(hand.first + i) % deck->count];

		if (device->vendor == deck->devices[hand.first]->vendor)
			shown[handover.count++] = device;
		if (i < hand.count) {
			text_separate(&ids, ",");
			text_add(&ids, device->id);
		}
	}
	env_set(env, "ALLOT_DEVICES", "%s", text_string(&ids));
	return vendors_hand_over(&handover, env, error);
}
