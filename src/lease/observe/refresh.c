#include "lease/observe/refresh.h"

#include "base/hash.h"
#include "lease/observe/monitor.h"
#include "lease/observe/readings.h"
#include "lease/observe/views.h"
#include "lease/slices/cards.h"

/* A card that has just gone or come may well do so again. */
#define DOUBT_AFTER_RENUMBERING MINUTE

/* A sum, because masks change the order of the list. */
static uint64_t digest_of(const struct inventory *inventory)
{
	uint64_t digest = 0;

	FOR_EACH_DEVICE (device, inventory) {
		enum reason reason = device->reason == REASON_MASKED ? REASON_NONE : device->reason;
		uint64_t state = reason << 2 | device->is_incomplete << 1 | device->indivisible;

		digest += hash_mix(hash_mix(device_unique_key(device), state), device->runtime_index);
	}
	return digest;
}

static int discover(struct inventory *inventory, struct context *context, unsigned extras,
		    struct error *error)
{
	const struct heartbeat *heartbeat = &context->machine.heartbeat;
	struct refresh_state *state = &context->readings;
	uint64_t nodes_stamp = machine_nodes_stamp(&context->machine);
	SCOPED_INVENTORY found = { 0 };

	if (inventory_discover(&found, &context->machine, extras, error) < 0)
		return -1;
	if (heartbeat->beat && !heartbeat->beat(heartbeat->data))
		return fail(error, ERROR_BUSY, NULL, "the reading was given up");
	inventory_free(inventory);
	*inventory = found;
	found = (struct inventory){ 0 };
	state->nodes_stamp = nodes_stamp;
	state->is_published = false;
	state->read_at = clock_now();
	state->read_time = state->read_at - inventory->taken_at;
	return 0;
}

static bool has_partitioned_card(const struct inventory *inventory)
{
	FOR_EACH_DEVICE (device, inventory)
		if (device->reason == REASON_PARTITIONED)
			return true;
	return false;
}

/*
 * A request for a slice will need the cards' layouts, which cost little while the driver is open. A caller
 * that wants more than links is only looking at the machine.
 */
int context_discover(struct context *context, unsigned extras, struct error *error)
{
	struct session session = { 0 };

	capabilities_forget(&context->capabilities);
	inventory_free(&context->readings.partial);
	context->machine.session = extras & ~WITH_LINKS ? NULL : &session;

	int result = discover(&context->inventory, context, extras, error);

	if (result == 0)
		context->readings.digest = digest_of(&context->inventory);
	if (result == 0 && session.opened_at && has_partitioned_card(&context->inventory))
		cards_refresh(context);
	machine_end_session(&context->machine);
	context->machine.session = NULL;
	return result;
}

static size_t count_usable(const struct inventory *inventory, bool incomplete)
{
	size_t count = 0;

	for (size_t i = 0; i < inventory->usable; i++)
		count += inventory->devices[i].is_incomplete == incomplete;
	return count;
}

static bool knows_less(const struct inventory *later, const struct inventory *earlier)
{
	return count_usable(later, true) > count_usable(earlier, true) &&
	       count_usable(later, false) < count_usable(earlier, false);
}

static bool has_same_usable_devices(const struct inventory *a, const struct inventory *b)
{
	for (size_t i = 0; a->usable == b->usable && i < a->usable; i++)
		if (device_unique_key(&a->devices[i]) != device_unique_key(&b->devices[i]))
			return false;
	return a->usable == b->usable;
}

static bool is_renumbered(const struct inventory *later, const struct inventory *earlier)
{
	FOR_EACH_DEVICE (device, earlier) {
		const struct device *now = inventory_find_key(later, device_key(device));

		if (now && now->runtime_index != device->runtime_index)
			return true;
	}
	return false;
}

/*
 * An inherited mask such as "2,3" would come to mean other cards. So from the first change on, the machine is
 * read without masks, and the devices that were usable under them are remembered by key.
 */
static int replace_masks(struct context *context, struct error *error)
{
	struct refresh_state *state = &context->readings;
	SCOPED(env_free) struct env_changes changes = { 0 };

	if (state->environment)
		return 0;
	FOR_EACH_VENDOR_WITH (vendor, context->machine.declarations) {
		for (const char *const *mask = vendor->masks; *mask; mask++) {
			if (machine_variable(&context->machine, *mask)) {
				state->was_masked[vendor_number(vendor)] = true;
				env_unset(&changes, *mask);
			}
		}
	}
	if (!env_change_at(&changes, 0))
		return 0;
	for (size_t i = 0; i < context->inventory.usable; i++)
		if (key_set_add(&state->unmasked, device_unique_key(&context->inventory.devices[i])) < 0)
			return fail_memory(error);
	context->machine.environment = state->environment = env_apply(&changes, environ);
	return state->environment ? 0 : fail_memory(error);
}

/*
 * A change that others have told of keeps its time, since a later one would send them all to the driver
 * again.
 */
static nanos time_of_change(const struct context *context)
{
	nanos changed_at;
	struct view view = views_find(context->ledger, context->readings.digest, &changed_at);

	return changed_at > context->inventory.taken_at && view.confirmed_at >= changed_at
		       ? changed_at
		       : context->readings.read_at;
}

static void replace_inventory(struct context *context, struct inventory *reading)
{
	struct refresh_state *state = &context->readings;
	struct inventory *old = &context->inventory;
	bool is_alike = has_same_usable_devices(reading, old);

	if (digest_of(reading) != state->digest) {
		state->digest = digest_of(reading);
		state->changed_at = time_of_change(context);
		if (is_renumbered(reading, old))
			state->renumbered_at = state->read_at;
	}
	if (!is_alike || capabilities_are_incomplete(&context->capabilities))
		capabilities_forget(&context->capabilities);
	if (is_alike && !reading->links)
		reading->links = MOVE(old->links);
	reading->extras = old->extras;
	inventory_free(old);
	*old = *reading;
	*reading = (struct inventory){ 0 };
}

/* Links are slow to find and change only with the devices, so they are looked for only after a change. */
static int discover_after_change(struct inventory *reading, struct context *context, struct error *error)
{
	unsigned extras = context->inventory.extras & WITH_LINKS;
	char *const *environment = context->machine.environment;

	if (replace_masks(context, error) < 0)
		return -1;
	return extras || context->machine.environment != environment
		       ? discover(reading, context, extras, error)
		       : 0;
}

int refresh_inventory(struct context *context, struct error *error)
{
	struct inventory *reading = &context->readings.partial;
	const struct inventory *old = &context->inventory;

	if (discover(reading, context, old->extras & WITH_ACTIVITY, error) < 0)
		return -1;

	bool has_changed =
		digest_of(reading) != context->readings.digest || !has_same_usable_devices(reading, old);

	if (has_changed && !knows_less(reading, old) && discover_after_change(reading, context, error) < 0)
		return -1;
	if (!knows_less(reading, old))
		replace_inventory(context, reading);
	return 0;
}

int context_add_links(struct context *context, struct error *error)
{
	struct inventory *reading = &context->readings.partial;

	if (context->inventory.extras & WITH_LINKS)
		return 0;
	if (discover(reading, context, WITH_LINKS, error) < 0)
		return -1;
	context->inventory.extras |= WITH_LINKS;
	if (!has_same_usable_devices(reading, &context->inventory) ||
	    knows_less(reading, &context->inventory))
		return refresh_inventory(context, error);
	replace_inventory(context, reading);
	return 0;
}

static bool latest_is_partial(const struct context *context)
{
	return context->readings.partial.count > 0;
}

const struct inventory *refresh_latest(const struct context *context)
{
	return latest_is_partial(context) ? &context->readings.partial : &context->inventory;
}

void refresh_publish(struct context *context, uint64_t monitor)
{
	struct refresh_state *state = &context->readings;
	nanos changed_at;

	if (state->is_published)
		return;
	state->is_published = true;
	views_find(context->ledger, 0, &changed_at);
	if (state->changed_at)
		views_note_change(context->ledger, state->changed_at);
	/* A reading that was under way during a change may show the devices as they were. */
	if (!latest_is_partial(context) && changed_at <= context->inventory.taken_at)
		views_update(context->ledger,
			     (struct view){ state->digest, .confirmed_at = state->read_at,
					    .nodes_stamp = state->nodes_stamp, .monitor = monitor });
}

static bool was_checked_within(const struct context *context, nanos longest_age, bool claims_count,
			       struct view *view)
{
	nanos changed_at;

	*view = views_find(context->ledger, context->readings.digest, &changed_at);

	nanos checked_at = MAX(context->readings.read_at, view->confirmed_at);

	return MAX(refresh_latest(context)->taken_at, view->confirmed_at) >= changed_at &&
	       clock_now() - MAX(checked_at, claims_count ? view->claimed_at : 0) < longest_age;
}

bool refresh_is_older(const struct context *context, nanos longest_age)
{
	return !machine_is_recording(&context->machine) &&
	       !was_checked_within(context, longest_age, true, &(struct view){ 0 });
}

int context_refresh_if_older(struct context *context, nanos longest_age, struct error *error)
{
	if (!refresh_is_older(context, longest_age) ||
	    (monitor_await_reading(context) && refresh_is_current(context)))
		return 0;
	return refresh_inventory(context, error);
}

/* Asks no driver, so it is done before every job. */
static bool nodes_have_changed(const struct context *context, const struct view *view)
{
	const char *checked = "";

	FOR_EACH_DEVICE (device, refresh_latest(context)) {
		bool is_counted = device_can_be_opened(device);

		if (!is_counted || !device->node[0] || equal(device->node, checked))
			continue;
		if (machine_access(&context->machine, device->node) != 0)
			return true;
		checked = device->node;
	}
	return machine_nodes_stamp(&context->machine) != (view->confirmed_at > context->readings.read_at
								  ? view->nodes_stamp
								  : context->readings.nodes_stamp);
}

bool refresh_is_current(const struct context *context)
{
	struct view view;

	return machine_is_recording(&context->machine) ||
	       (was_checked_within(context, READING_LIFE, false, &view) &&
		!nodes_have_changed(context, &view) &&
		!cards_changed_by_other_version(context,
						MAX(refresh_latest(context)->taken_at, view.confirmed_at)));
}

bool refresh_doubts_numbering(const struct context *context)
{
	nanos renumbered_at = context->readings.renumbered_at;

	/* Files still show a card that the driver has lost, so only a library can confirm one. */
	FOR_EACH_DEVICE (device, &context->inventory)
		if (device->is_incomplete && !device->memory.source && device_can_be_opened(device))
			return true;
	return latest_is_partial(context) ||
	       (renumbered_at && clock_now() < renumbered_at + DOUBT_AFTER_RENUMBERING);
}

/* The partitions of a card belong to whoever had the whole card. */
static bool is_within_masks(const struct refresh_state *state, const struct device *device)
{
	return !state->was_masked[vendor_number(device->vendor)] ||
	       key_set_has(&state->unmasked, device_unique_key(device)) ||
	       key_set_has(&state->unmasked, hash_mix(device_card_key(device), 0));
}

/* A reading with no library may not know partitions, nor even addresses. It can still show a card's loss. */
static bool is_shown_lost(const struct inventory *partial, const struct device *device)
{
	FOR_EACH_DEVICE (other, partial) {
		if (other->vendor == device->vendor && !pci_known(&other->pci))
			return false;
		if (device_card_key(other) == device_card_key(device) && device_can_be_opened(other))
			return false;
	}
	return partial->count > 0;
}

/* The monitor has the driver open, so asking it whether anything has changed saves a start of the driver. */
static bool is_confirmed_anew(struct context *context)
{
	nanos asked_at = clock_now();
	struct view view;

	return monitor_await_reading(context) && was_checked_within(context, FOREVER, false, &view) &&
	       view.confirmed_at > asked_at;
}

bool refresh_describe_loss(struct text *out, struct context *context, const struct bitset *devices)
{
	SCOPED_INVENTORY reading = { 0 };

	if (machine_is_recording(&context->machine) || is_confirmed_anew(context) ||
	    inventory_discover(&reading, &context->machine, 0, &(struct error){ 0 }) < 0)
		return false;
	FOR_EACH_BIT (i, devices) {
		const struct device *device = &context->inventory.devices[i];
		const struct device *now = inventory_find_key(&reading, device_key(device));

		if (now ? device_can_be_opened(now) : reading.count > 0 && !is_shown_lost(&reading, device))
			continue;
		text_printf(out, "%s %s (%s)", device_noun(device), device_label(device).text,
			    now ? now->detail : "it has gone");
		return true;
	}
	return false;
}

struct bitset refresh_allowed_devices(const struct context *context)
{
	struct bitset allowed = { 0 };

	for (size_t i = 0; i < context->inventory.usable; i++) {
		const struct device *device = &context->inventory.devices[i];

		if (is_within_masks(&context->readings, device) &&
		    !is_shown_lost(&context->readings.partial, device))
			bitset_add(&allowed, i);
	}
	return allowed;
}

void refresh_drop_unconfirmed(const struct context *context, struct bitset *devices)
{
	nanos changed_at;

	if (!latest_is_partial(context))
		return;
	views_find(context->ledger, 0, &changed_at);
	if (changed_at <= context->inventory.taken_at)
		return;
	FOR_EACH_BIT (i, devices)
		if (context->inventory.devices[i].kind == KIND_PARTITION)
			bitset_remove(devices, i);
}

void refresh_free(struct refresh_state *state)
{
	inventory_free(&state->partial);
	key_set_free(&state->unmasked);
	free(MOVE(state->environment));
}
