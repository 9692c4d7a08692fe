#include "capability/capabilities.h"

#include <stdio.h>

#include "capability/probing.h"
#include "lease/holders.h"

static void note_hang(struct abilities *abilities, const struct vendor *vendor)
{
	const struct inventory *inventory = &abilities->site->inventory;

	for (size_t i = 0; i < inventory->usable; i++)
		abilities->traits[i].driver_hung |= inventory->devices[i].vendor == vendor;
}

struct ruling abilities_ask(struct abilities *abilities, const struct need *need, size_t index)
{
	struct site *site = abilities->site;
	const struct device *device = &site->inventory.devices[index];

	abilities->traits = abilities->traits ?: traits_learn(&site->machine, &site->inventory);
	abilities->probed = abilities->probed ?: calloc(site->inventory.usable, sizeof *abilities->probed);
	if (!abilities->traits || !abilities->probed)
		return (struct ruling){ .answer = ANSWER_UNKNOWN, .reason = "out of memory" };

	const struct traits *traits = &abilities->traits[index];
	struct ruling ruling = judge_need(need, device, traits);

	if (abilities->probing == PROBING_NONE || !need->feature || !need->feature->probe ||
	    !device->vendor->probe || traits->trouble[0])
		return ruling;

	struct probe_result *result = &abilities->probed[index].of[need->feature->probe];

	if (result->outcome == PROBE_NOT_RUN && !result->detail[0])
		*result = probe_device(site, device, traits, need->feature,
				       abilities->probing == PROBING_CACHED);
	if (result->hung)
		note_hang(abilities, device->vendor);
	return weigh_probe(ruling, result);
}

static struct ruling without_devices(const struct inventory *inventory)
{
	struct ruling ruling = { .answer = ANSWER_NO,
				 .reason = "needs a GPU; none can be used here",
				 .remedy = "see 'allot ls --all'" };

	FOR_EACH_DEVICE (device, inventory) {
		if (device->reason == REASON_DRIVER) {
			ruling = (struct ruling){ .answer = ANSWER_UNKNOWN, .remedy = "see 'allot doctor'" };
			snprintf(ruling.reason, sizeof ruling.reason, "the driver cannot be asked: %.280s",
				 device->detail);
			break;
		}
	}
	return ruling;
}

static bool was_probed(const struct ruling *ruling)
{
	return ruling->source && equal(ruling->source, "probe");
}

/* A yes is as good as its weakest card's, so one that was tried does not speak for one that was not. */
static bool outweighs(const struct ruling *ruling, const struct ruling *whole)
{
	return answer_of_both(whole->answer, ruling->answer) != whole->answer ||
	       (whole->answer == ANSWER_YES && was_probed(whole) && !was_probed(ruling));
}

struct ruling abilities_ask_all(struct abilities *abilities, const struct need *need,
				const struct bitset *devices)
{
	struct ruling whole = without_devices(&abilities->site->inventory);
	bool all_agree = true;
	int decisive = -1;

	FOR_EACH_BIT (i, devices) {
		struct ruling ruling = abilities_ask(abilities, need, i);

		all_agree &=
			decisive < 0 || (ruling.answer == whole.answer && equal(ruling.reason, whole.reason));
		if (decisive < 0 || outweighs(&ruling, &whole)) {
			whole = ruling;
			decisive = i;
		}
	}
	if (!all_agree && whole.reason[0]) {
		struct ruling own = whole;

		snprintf(whole.reason, sizeof whole.reason, "GPU %d: %.300s", decisive, own.reason);
	}
	return whole;
}

int abilities_narrow(struct abilities *abilities, const struct needs *needs, struct bitset *candidates,
		     unsigned count, struct error *error)
{
	for (const struct need *need = needs->items; count > 0 && need < needs->items + needs->count;
	     need++) {
		struct bitset lacking = { 0 };
		/* Too few to begin with is not this need's doing, and is for the request to report. */
		bool were_enough = bitset_count(candidates) >= count;

		FOR_EACH_BIT (i, candidates)
			if (abilities_ask(abilities, need, i).answer != ANSWER_YES)
				bitset_add(&lacking, i);
		bitset_subtract(candidates, &lacking);

		size_t left = bitset_count(candidates);

		if (were_enough && left < count) {
			struct ruling why = abilities_ask_all(abilities, need, &lacking);

			return fail(error, ERROR_IMPOSSIBLE, why.remedy,
				    "--need %s is known to hold on %zu GPU%s, too few: %s", need->text, left,
				    plural(left), why.reason);
		}
	}
	return 0;
}

int abilities_find_candidates(struct abilities *abilities, const struct needs *needs,
			      struct lease_order *order, struct error *error)
{
	struct site *site = abilities->site;

	order->candidates = usable_devices(&site->inventory);
	if (request_narrow(order->request, &site->inventory, &order->candidates, error) < 0 ||
	    abilities_narrow(abilities, needs, &order->candidates, order->request->count, error) < 0 ||
	    (env_setting("ALLOT_LEASE") && holders_read(site, error) < 0))
		return -1;

	struct bitset settled = order->candidates;

	return lease_settle(site, order->request, &settled, &(unsigned){ 0 }, error);
}

int abilities_choose(const struct abilities *abilities, const char *list, struct bitset *devices,
		     struct error *error)
{
	const struct inventory *inventory = &abilities->site->inventory;
	struct request only = { .count = 1, .devices = list };

	*devices = usable_devices(inventory);
	if (request_narrow(&only, inventory, devices, error) < 0)
		return -1;
	/* A device that no job would be given has no say. That none is left is an answer, and no error. */
	request_settle(&only, inventory, devices, &only.count, &(struct error){ 0 });
	return 0;
}

void abilities_free(struct abilities *abilities)
{
	free(MOVE(abilities->traits));
	free(MOVE(abilities->probed));
}
