#include "kubelet/device_state.h"

#include "kubelet/rpc/message.h"
#include "vendor/vendors.h"

/* Whether a device from an earlier scan is gone because its card, which still works, has a new layout. */
static bool is_superseded(const struct device *old, const struct inventory *inventory)
{
	FOR_EACH_DEVICE (device, inventory)
		if (equal(device->id, old->id))
			return device_is_usable(device) || device->reason == REASON_PARTITIONED;
	/* An unreachable partition has no UUID as its id, so it is matched by its position on the card. */
	FOR_EACH_DEVICE (device, inventory)
		if (pci_same(&device->pci, &old->pci) && device->kind == KIND_PARTITION &&
		    old->kind == KIND_PARTITION && device->partition == old->partition &&
		    !device_is_usable(device))
			return false;
	FOR_EACH_DEVICE (device, inventory)
		if (pci_same(&device->pci, &old->pci) &&
		    (device_is_usable(device) || device->reason == REASON_PARTITIONED))
			return true;
	return false;
}

/* A failed device stays in the node's capacity, as unhealthy, so that the loss is visible. */
static void keep_as_lost(struct device_scan *scan, const struct plugin_device *old)
{
	struct plugin_device *lost = APPEND(scan->devices, scan->count);

	if (!lost)
		return;
	*lost = *old;
	lost->nodes = (struct names){ 0 };
	lost->device.index = -1;
}

/* Repartitioning a card does not repair it, so new partitions inherit the card's quarantine. */
static void inherit_quarantine(struct plugin_device *plugin_device, const struct device_scan *earlier)
{
	FOR_EACH_PLUGIN_DEVICE (old, earlier)
		if (pci_same(&old->device.pci, &plugin_device->device.pci) &&
		    old->quarantine.until > plugin_device->quarantine.until)
			plugin_device->quarantine = old->quarantine;
}

static void carry_over(struct device_scan *scan, const struct device_scan *earlier)
{
	FOR_EACH_PLUGIN_DEVICE (plugin_device, scan)
		if (!device_scan_find(earlier, plugin_device->device.id, strlen(plugin_device->device.id)))
			inherit_quarantine(plugin_device, earlier);
	FOR_EACH_PLUGIN_DEVICE (old, earlier) {
		struct plugin_device *same = device_scan_find(scan, old->device.id, strlen(old->device.id));

		if (same)
			same->quarantine = old->quarantine;
		else if (!is_superseded(&old->device, &scan->inventory))
			keep_as_lost(scan, old);
	}
}

static bool is_uniform(const struct device_scan *scan, const struct device *partition)
{
	FOR_EACH_PLUGIN_DEVICE (other, scan)
		if (other->device.vendor == partition->vendor &&
		    !equal(other->device.profile, partition->profile))
			return false;
	return true;
}

/* If all of a vendor's devices are partitions of one size, they take the resource name of whole cards. */
static void name_resources(struct device_state *state)
{
	names_free(&state->resources);
	FOR_EACH_PLUGIN_DEVICE (plugin_device, state->scan) {
		const struct device *device = &plugin_device->device;

		plugin_device->resource = device->profile[0] && is_uniform(state->scan, device)
						  ? device->vendor->resource_name
						  : plugin_device->own_resource;
		names_add_once(&state->resources, plugin_device->resource);
	}
}

static bool is_critical(const struct config *config, const struct health_event *event)
{
	if (bitset_is_empty(&config->critical_xids))
		return event->is_critical;
	return event->code < BITSET_SIZE && bitset_has(&config->critical_xids, event->code);
}

static void apply_health(struct device_state *state, struct plugin_device *plugin_device,
			 const struct device_health *health, nanos now)
{
	const struct device *device = &plugin_device->device;

	for (size_t i = 0; i < health->condition_count; i++)
		if (pci_same(&health->conditions[i].card, &device->pci))
			quarantine_note_condition(&plugin_device->quarantine,
						  health->conditions[i].needs_reset);
	for (size_t i = 0; i < health->event_count; i++) {
		const struct health_event *event = &health->events[i];

		if (!health_event_concerns(event, device))
			continue;
		if (is_critical(state->config, event))
			quarantine_note_error(&plugin_device->quarantine, event->code, now,
					      state->config->quarantine);
		else
			status_log_add(&state->log, "%s raised %s %u, which is not critical", device->id,
				       device->vendor->event_name, event->code);
	}
}

static int check_health(const struct device_state *state, const struct plugin_device *plugin_device,
			const struct monitor_update *update, nanos now, struct error *error)
{
	const struct device *device = &plugin_device->device;
	const PodResources *pod = pod_resources_find_conflict(state->pods, state->scan, plugin_device);
	size_t v = vendor_number(device->vendor);

	if (device->needs_repair)
		return fail(error, ERROR_SYSTEM, device->remedy, "%s", device->detail);
	if (device->index < 0)
		return fail(error, ERROR_SYSTEM, "see 'allot doctor'", "it has failed or vanished");
	if (plugin_device->quarantine.needs_reset)
		return fail(error, ERROR_SYSTEM, "stop this plugin and reset the card, or reboot",
			    "its driver says that it needs a reset");
	if (quarantine_holds(&plugin_device->quarantine, now))
		return fail(error, ERROR_SYSTEM, "it is offered again once it has been quiet for a while",
			    "it raised %s %u", device->vendor->event_name, plugin_device->quarantine.code);
	if (pod)
		return fail(error, ERROR_BUSY, "it is offered again when that pod has gone",
			    "the pod %s/%s may have it under an earlier name or layout", pod->namespace_,
			    pod->name);
	*error =
		update->health_errors[v].code ? update->health_errors[v] : state->scan->vendor_files[v].error;
	return error->code ? -1 : 0;
}

static void summarize(struct device_state *state, const char *resource)
{
	size_t listed = 0;
	size_t healthy = 0;

	FOR_EACH_PLUGIN_DEVICE (plugin_device, state->scan) {
		listed += equal(plugin_device->resource, resource) ? plugin_device->shares : 0;
		healthy += equal(plugin_device->resource, resource) && plugin_device->is_healthy
				   ? plugin_device->shares
				   : 0;
	}
	status_log_add(&state->log, "%s: %zu of %zu healthy", resource, healthy, listed);
}

void device_state_update(struct device_state *state, struct monitor_update *update, nanos now)
{
	if (update->pods) {
		message_free(&state->pods);
		state->pods = MOVE(update->pods);
	}
	if (update->scan) {
		if (state->scan)
			carry_over(update->scan, state->scan);
		device_scan_free(state->scan);
		state->scan = MOVE(update->scan);
		name_resources(state);
	}
	if (!state->scan)
		return;
	FOR_EACH_VENDOR (v)
		if (update->health[v].events_error[0])
			status_log_add(&state->log, "%s", update->health[v].events_error);
	FOR_EACH_PLUGIN_DEVICE (plugin_device, state->scan) {
		struct error error;

		apply_health(state, plugin_device,
			     &update->health[vendor_number(plugin_device->device.vendor)], now);
		plugin_device->is_healthy = check_health(state, plugin_device, update, now, &error) == 0;
		if (!plugin_device->is_healthy) {
			fail_within(&error, "%s is unhealthy", plugin_device->device.id);
			status_log_error(&state->log, &error);
		}
	}
	for (size_t i = 0; i < state->resources.count; i++)
		summarize(state, state->resources.items[i]);
	status_log_end_round(&state->log);
}

void device_state_free(struct device_state *state)
{
	device_scan_free(state->scan);
	message_free(&state->pods);
	names_free(&state->resources);
	status_log_free(&state->log);
}
