#include "kubelet/roster.h"

#include "kubelet/rpc/message.h"
#include "vendor/vendors.h"

/* Its card works, and has another layout. */
static bool is_superseded(const struct device *old, const struct inventory *inventory)
{
	FOR_EACH_DEVICE (device, inventory)
		if (equal(device->id, old->id))
			return device_is_usable(device) || device->reason == REASON_PARTITIONED;
	/* A partition that cannot be reached goes by its place, and not by its UUID. */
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

/* A device that has failed stays in the node's capacity, so that its absence shows. */
static void keep_as_lost(struct census *census, const struct ware *old)
{
	struct ware *lost = APPEND(census->wares, census->count);

	if (!lost)
		return;
	*lost = *old;
	lost->nodes = (struct names){ 0 };
	lost->device.index = -1;
}

/* Dividing a card anew does not mend it. */
static void inherit_quarantine(struct ware *ware, const struct census *earlier)
{
	FOR_EACH_WARE (old, earlier)
		if (pci_same(&old->device.pci, &ware->device.pci) &&
		    old->quarantine.until > ware->quarantine.until)
			ware->quarantine = old->quarantine;
}

static void carry_over(struct census *census, const struct census *earlier)
{
	FOR_EACH_WARE (ware, census)
		if (!census_find(earlier, ware->device.id, strlen(ware->device.id)))
			inherit_quarantine(ware, earlier);
	FOR_EACH_WARE (old, earlier) {
		struct ware *same = census_find(census, old->device.id, strlen(old->device.id));

		if (same)
			same->quarantine = old->quarantine;
		else if (!is_superseded(&old->device, &census->inventory))
			keep_as_lost(census, old);
	}
}

static bool is_uniform(const struct census *census, const struct device *partition)
{
	FOR_EACH_WARE (other, census)
		if (other->device.vendor == partition->vendor &&
		    !equal(other->device.profile, partition->profile))
			return false;
	return true;
}

/* Where all of a vendor's devices are partitions of one size, pods ask for them as for cards. */
static void name_resources(struct roster *roster)
{
	names_free(&roster->resources);
	FOR_EACH_WARE (ware, roster->census) {
		const struct device *device = &ware->device;

		ware->resource = device->profile[0] && is_uniform(roster->census, device)
					 ? device->vendor->resource_name
					 : ware->own_resource;
		names_add_once(&roster->resources, ware->resource);
	}
}

static bool is_critical(const struct config *config, const struct alarm *alarm)
{
	if (bitset_is_empty(&config->critical_xids))
		return alarm->is_critical;
	return alarm->code < BITSET_SIZE && bitset_has(&config->critical_xids, alarm->code);
}

static void take_health(struct roster *roster, struct ware *ware, const struct device_health *health,
			nanos now)
{
	const struct device *device = &ware->device;

	for (size_t i = 0; i < health->condition_count; i++)
		if (pci_same(&health->conditions[i].card, &device->pci))
			quarantine_note_condition(&ware->quarantine, health->conditions[i].needs_reset);
	for (size_t i = 0; i < health->alarm_count; i++) {
		const struct alarm *alarm = &health->alarms[i];

		if (!alarm_concerns(alarm, device))
			continue;
		if (is_critical(roster->config, alarm))
			quarantine_note_error(&ware->quarantine, alarm->code, now,
					      roster->config->quarantine);
		else
			notice(&roster->notices, "%s raised %s %u, which is not critical", device->id,
			       device->vendor->alarm_name, alarm->code);
	}
}

static int examine(const struct roster *roster, const struct ware *ware, const struct news *news, nanos now,
		   struct error *error)
{
	const struct device *device = &ware->device;
	const PodResources *pod = tenants_find_unbooked(roster->tenants, roster->census, ware);
	size_t v = vendor_number(device->vendor);

	if (device->index < 0)
		return fail(error, ERROR_SYSTEM, "see 'allot doctor'", "it has failed or vanished");
	if (ware->quarantine.needs_reset)
		return fail(error, ERROR_SYSTEM, "stop this plugin and reset the card, or reboot",
			    "its driver says that it needs a reset");
	if (quarantine_holds(&ware->quarantine, now))
		return fail(error, ERROR_SYSTEM, "it is offered again once it has been quiet for a while",
			    "it raised %s %u", device->vendor->alarm_name, ware->quarantine.code);
	if (pod)
		return fail(error, ERROR_BUSY, "it is offered again when that pod has gone",
			    "the pod %s/%s may have it under an earlier name or layout", pod->namespace_,
			    pod->name);
	*error = news->silence[v].code ? news->silence[v] : roster->census->supplies[v].lack;
	return error->code ? -1 : 0;
}

static void summarize(struct roster *roster, const char *resource)
{
	size_t listed = 0;
	size_t healthy = 0;

	FOR_EACH_WARE (ware, roster->census) {
		listed += equal(ware->resource, resource) ? ware->shares : 0;
		healthy += equal(ware->resource, resource) && ware->is_healthy ? ware->shares : 0;
	}
	notice(&roster->notices, "%s: %zu of %zu healthy", resource, healthy, listed);
}

void roster_update(struct roster *roster, struct news *news, nanos now)
{
	if (news->tenants) {
		message_free(&roster->tenants);
		roster->tenants = MOVE(news->tenants);
	}
	if (news->census) {
		if (roster->census)
			carry_over(news->census, roster->census);
		census_free(roster->census);
		roster->census = MOVE(news->census);
		name_resources(roster);
	}
	if (!roster->census)
		return;
	FOR_EACH_VENDOR (v)
		if (news->health[v].deafness[0])
			notice(&roster->notices, "%s", news->health[v].deafness);
	FOR_EACH_WARE (ware, roster->census) {
		struct error error;

		take_health(roster, ware, &news->health[vendor_number(ware->device.vendor)], now);
		ware->is_healthy = examine(roster, ware, news, now, &error) == 0;
		if (!ware->is_healthy) {
			fail_within(&error, "%s is unhealthy", ware->device.id);
			notice_error(&roster->notices, &error);
		}
	}
	for (size_t i = 0; i < roster->resources.count; i++)
		summarize(roster, roster->resources.items[i]);
	notices_turn(&roster->notices);
}

void roster_free(struct roster *roster)
{
	census_free(roster->census);
	message_free(&roster->tenants);
	names_free(&roster->resources);
	notices_free(&roster->notices);
}
