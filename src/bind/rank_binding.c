#include "bind/rank_binding.h"

#include "base/affinity.h"
#include "base/log.h"
#include "base/screen.h"
#include "vendor/vendors.h"

/*
 * The CPUs for a rank that sees only its own devices. If the ranks together have all of the node's devices,
 * each device comes with its share of the cores. Otherwise allot cannot tell which hidden devices belong to
 * another job, so the rank gets all the CPUs near its devices.
 */
static struct bitset cpus_of_own_devices(const struct binding *binding, const struct bitset *near)
{
	const struct inventory *inventory = binding->inventory;
	SCOPED_MEMORY const struct device **devices = calloc(inventory->count, sizeof(struct device *));
	struct rank_layout whole = { .devices = devices };
	struct bitset cpus = { 0 };

	FOR_EACH_DEVICE (device, inventory)
		if (devices && device->vendor == binding->layout.devices[0]->vendor &&
		    device->reason != REASON_PARTITIONED)
			devices[whole.count++] = device;
	if (!devices || whole.count != binding->layout.count * binding->layout.ranks) {
		cpus = *near;
		bitset_intersect(&cpus, &binding->cores.cpus);
		return cpus;
	}
	whole.ranks = whole.count;
	rank_layout_sort(&whole);
	for (size_t i = 0; i < whole.count; i++) {
		if (!device_is_usable(devices[i]))
			continue;

		struct bitset part = rank_layout_cpus(&whole, i, &binding->cores);

		bitset_unite(&cpus, &part);
	}
	return cpus;
}

struct rank_binding rank_binding_compute(struct binding *binding, const struct rank *rank)
{
	const struct launcher *launcher = rank->launcher;
	struct rank_layout *layout = &binding->layout;
	enum visibility visibility = launcher->visibility
					     ? launcher->visibility(binding->inventory->usable, rank->count)
					     : VISIBLE_NODE;

	/*
	 * Neighbouring ranks may see the same subset of devices, so assigning in blocks would give them the
	 * same device.
	 */
	layout->round_robin = binding->cpus_only || visibility == VISIBLE_PART;

	struct rank_binding assigned = { .range = visibility == VISIBLE_OWN
							  ? (struct device_range){ 0, layout->count }
							  : rank_layout_devices(layout, rank->number) };
	struct bitset near = rank_layout_cpus_near(layout, assigned.range);
	struct bitset own = affinity_of(0);

	if (binding->leaves_cpus || bitset_is_empty(&near))
		return assigned;
	binding->cores.cpus = rank_common_cpus(rank);

	bool was_bound = !bitset_equals(&own, &binding->cores.cpus);

	if (!bitset_intersects(&near, &own))
		log_message("rank %zu keeps its CPUs, though none is near its GPU%s%s", rank->number,
			    was_bound && launcher->unbound ? "; let allot choose them, with " : "",
			    was_bound && launcher->unbound ? launcher->unbound : "");
	if (was_bound)
		return assigned;
	assigned.cpus = visibility == VISIBLE_OWN ? cpus_of_own_devices(binding, &near)
						  : rank_layout_cpus(layout, rank->number, &binding->cores);
	return assigned;
}

int rank_binding_set_variables(struct env_changes *env, const struct binding *binding,
			       struct device_range range, struct error *error)
{
	const struct rank_layout *layout = &binding->layout;
	const struct vendor *vendor = layout->devices[range.first]->vendor;
	SCOPED_MEMORY const struct device **shown = calloc(layout->count, sizeof(struct device *));
	struct handover handover = {
		.inventory = binding->inventory, .devices = shown, .ids = binding->ids, .share = 1
	};
	SCOPED_TEXT ids = { 0 };

	if (!shown)
		return fail_memory(error);
	if (binding->keep_visible && vendor_is_declared(vendor))
		return fail(error, ERROR_IMPOSSIBLE, "leave out --keep-visible",
			    "%s is always in ascending order, so a rank's device cannot be put first",
			    vendor->masks[0]);
	for (size_t i = 0; i < (binding->keep_visible ? layout->count : range.count); i++) {
		const struct device *device = layout->devices[(range.first + i) % layout->count];

		if (device->vendor == vendor)
			shown[handover.count++] = device;
		if (i < range.count) {
			text_separate(&ids, ",");
			text_add(&ids, device->id);
		}
	}
	env_set(env, "ALLOT_DEVICES", "%s", text_string(&ids));
	return vendors_hand_over(&handover, env, error);
}
