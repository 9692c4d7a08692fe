#include "kubelet/service.h"

#include <stdio.h>

#include "policy/place.h"
#include "vendor/vendors.h"

#define METHOD(name) "/" API_VERSION ".DevicePlugin/" name
#define MOST_CONTAINERS 64

DevicePluginOptions service_options(void)
{
	DevicePluginOptions options = DEVICE_PLUGIN_OPTIONS__INIT;

	options.get_preferred_allocation_available = true;
	return options;
}

static int get_options(const void *resource, const void *request, struct text *reply, struct error *error)
{
	DevicePluginOptions options = service_options();

	(void)resource, (void)request, (void)error;
	message_append(reply, &options.base);
	return 0;
}

static void list_share(struct text *reply, const struct ware *ware, unsigned share)
{
	ListAndWatchResponse response = LIST_AND_WATCH_RESPONSE__INIT;
	TopologyInfo topology = TOPOLOGY_INFO__INIT;
	NUMANode node = NUMANODE__INIT;
	Device device = DEVICE__INIT;
	char id[sizeof ware->device.id + 16];

	snprintf(id, sizeof id, ware->shares > 1 ? "%s" SHARE_MARK "%u" : "%s", ware->device.id, share);
	node.id = ware->device.numa;
	topology.nodes = (NUMANode *[]){ &node };
	topology.n_nodes = 1;
	device.id = id;
	device.health = ware->is_healthy ? "Healthy" : "Unhealthy";
	device.topology = ware->device.numa >= 0 ? &topology : NULL;
	response.devices = (Device *[]){ &device };
	response.n_devices = 1;
	message_append(reply, &response.base);
}

static int list(const void *context, const void *request, struct text *reply, struct error *error)
{
	const struct resource *resource = context;

	(void)request, (void)error;
	FOR_EACH_WARE (ware, resource->roster->census)
		for (unsigned share = 0; share < ware->shares && equal(ware->resource, resource->name);
		     share++)
			list_share(reply, ware, share);
	return 0;
}

static const struct ware *find_ware(const struct resource *resource, const char *id, struct error *error)
{
	const struct ware *ware = census_find(resource->roster->census, id, id_length(id));

	if (ware && equal(ware->resource, resource->name) && ware_has_id(ware, id))
		return ware;
	fail(error, ERROR_INPUT, NULL, "%s has no device '%.100s'", resource->name, id);
	return NULL;
}

static int check_container_count(size_t count, struct error *error)
{
	return count <= MOST_CONTAINERS ? 0
					: fail(error, ERROR_INPUT, NULL,
					       "a request may be for %d containers at most", MOST_CONTAINERS);
}

/* GetPreferredAllocation. */

/* What the kubelet lets a container have of one device. */
struct chance {
	const struct ware *ware;
	char *id;
	unsigned free_shares;
	bool is_required;
};

/* The kubelet's list may be a moment behind, so what is unknown or unhealthy is only passed over. */
static void note_chances(struct chance *by_index, const struct resource *resource, char **ids, size_t count,
			 bool are_required)
{
	for (size_t i = 0; i < count; i++) {
		const struct ware *ware = find_ware(resource, ids[i], &(struct error){ 0 });
		struct chance *chance = ware && ware->is_healthy ? &by_index[ware->device.index] : NULL;

		if (!chance)
			continue;
		if (!chance->id || are_required || strverscmp(ids[i], chance->id) < 0)
			chance->id = ids[i];
		chance->ware = ware;
		chance->free_shares += !are_required;
		chance->is_required |= are_required;
	}
}

/* Pods that share a card slow each other down. So taken shares count as load, and the emptiest cards win. */
static struct spot spot_for(const struct chance *chance)
{
	unsigned shares = chance->ware->shares;

	return (struct spot){ .device = chance->ware->device.index,
			      .outside = WHOLE * (shares - MIN(chance->free_shares, shares)) / shares,
			      .is_required = chance->is_required };
}

static int prefer_for(const struct resource *resource, const ContainerPreferredAllocationRequest *request,
		      struct text *reply, struct error *error)
{
	const struct inventory *inventory = &resource->roster->census->inventory;
	SCOPED_MEMORY struct chance *chances = calloc(inventory->usable + 1, sizeof *chances);
	SCOPED_MEMORY struct spot *spots = calloc(inventory->usable + 1, sizeof *spots);
	SCOPED_MEMORY char **ids = calloc(inventory->usable + 1, sizeof *ids);
	ContainerPreferredAllocationResponse container = CONTAINER_PREFERRED_ALLOCATION_RESPONSE__INIT;
	PreferredAllocationResponse response = PREFERRED_ALLOCATION_RESPONSE__INIT;
	size_t count = 0;

	if (!chances || !spots || !ids)
		return fail_memory(error);
	if (request->allocation_size < 0 ||
	    (size_t)request->allocation_size < request->n_must_include_device_ids)
		return fail(error, ERROR_INPUT, NULL, "%d devices cannot include the %zu that they must",
			    request->allocation_size, request->n_must_include_device_ids);
	for (size_t i = 0; i < request->n_must_include_device_ids; i++)
		if (!find_ware(resource, request->must_include_device_ids[i], error))
			return -1;
	note_chances(chances, resource, request->available_device_ids, request->n_available_device_ids,
		     false);
	note_chances(chances, resource, request->must_include_device_ids, request->n_must_include_device_ids,
		     true);
	for (size_t i = 0; i < inventory->usable; i++)
		if (chances[i].ware)
			spots[count++] = spot_for(&chances[i]);

	/* Given too few, the kubelet adds others, and Allocate judges the result. */
	struct bitset best = place(inventory, spots, count, MIN((size_t)request->allocation_size, count));

	FOR_EACH_BIT (index, &best)
		ids[container.n_device_ids++] = chances[index].id;
	container.device_ids = ids;
	response.container_responses = (ContainerPreferredAllocationResponse *[]){ &container };
	response.n_container_responses = 1;
	message_append(reply, &response.base);
	return 0;
}

static int prefer(const void *resource, const void *message, struct text *reply, struct error *error)
{
	const PreferredAllocationRequest *request = message;
	int result = check_container_count(request->n_container_requests, error);

	for (size_t i = 0; i < request->n_container_requests && result == 0; i++)
		result = prefer_for(resource, request->container_requests[i], reply, error);
	return result;
}

/* Allocate. */

static int choose_wares(const struct resource *resource, const ContainerAllocateRequest *request,
			struct bitset *chosen, struct error *error)
{
	if (request->n_devices_ids == 0)
		return fail(error, ERROR_INPUT, NULL, "the request names no device");
	for (size_t i = 0; i < request->n_devices_ids; i++) {
		const struct ware *ware = find_ware(resource, request->devices_ids[i], error);

		if (!ware)
			return -1;
		if (!ware->is_healthy)
			return fail(error, ERROR_IMPOSSIBLE, "allot-kubelet's log says why",
				    "%s is unhealthy", ware->device.id);
		if (bitset_has(chosen, ware->device.index) && ware->shares == 1)
			return fail(error, ERROR_INPUT, NULL, "%s is named twice", ware->device.id);
		if (bitset_has(chosen, ware->device.index))
			return fail(error, ERROR_IMPOSSIBLE,
				    "a second share of a device adds nothing, so ask for fewer",
				    "%zu shares were asked for, and fewer devices have one free",
				    request->n_devices_ids);
		bitset_add(chosen, ware->device.index);
	}
	return 0;
}

static int grant(struct text *reply, const struct names *nodes, const struct mounts *driver,
		 struct error *error)
{
	SCOPED_MEMORY DeviceSpec *specs = calloc(nodes->count + 1, sizeof *specs);
	SCOPED_MEMORY Mount *mounts = calloc(driver->count + 1, sizeof *mounts);
	SCOPED_MEMORY DeviceSpec **spec_list = calloc(nodes->count + 1, sizeof(void *));
	SCOPED_MEMORY Mount **mount_list = calloc(driver->count + 1, sizeof(void *));
	ContainerAllocateResponse container = CONTAINER_ALLOCATE_RESPONSE__INIT;
	AllocateResponse response = ALLOCATE_RESPONSE__INIT;

	if (!specs || !mounts || !spec_list || !mount_list)
		return fail_memory(error);
	for (size_t i = 0; i < nodes->count; i++) {
		device_spec__init(spec_list[i] = &specs[i]);
		specs[i].host_path = specs[i].container_path = nodes->items[i];
		specs[i].permissions = "mrw";
	}
	for (size_t i = 0; i < driver->count; i++) {
		mount__init(mount_list[i] = &mounts[i]);
		mounts[i].host_path = driver->items[i].from;
		mounts[i].container_path = driver->items[i].to;
		mounts[i].read_only = true;
	}
	container.devices = spec_list;
	container.n_devices = nodes->count;
	container.mounts = mount_list;
	container.n_mounts = driver->count;
	response.container_responses = (ContainerAllocateResponse *[]){ &container };
	response.n_container_responses = 1;
	message_append(reply, &response.base);
	return 0;
}

static int allocate_for(const struct resource *resource, const ContainerAllocateRequest *request,
			struct text *reply, struct error *error)
{
	const struct census *census = resource->roster->census;
	struct bitset chosen = { 0 };
	SCOPED_NAMES nodes = { 0 };

	if (choose_wares(resource, request, &chosen, error) < 0)
		return -1;

	const struct vendor *vendor = census->inventory.devices[bitset_next(&chosen, 0)].vendor;
	const struct supplies *supplies = &census->supplies[vendor_number(vendor)];

	/* In the roster's order, since the kubelet's is random. */
	FOR_EACH_WARE (ware, census)
		if (ware->is_healthy && bitset_has(&chosen, ware->device.index) &&
		    names_unite(&nodes, &ware->nodes) < 0)
			return fail_memory(error);
	if (names_unite(&nodes, &supplies->control_nodes) < 0)
		return fail_memory(error);
	return grant(reply, &nodes, &supplies->driver, error);
}

static int allocate(const void *resource, const void *message, struct text *reply, struct error *error)
{
	const AllocateRequest *request = message;
	int result = check_container_count(request->n_container_requests, error);

	for (size_t i = 0; i < request->n_container_requests && result == 0; i++)
		result = allocate_for(resource, request->container_requests[i], reply, error);
	return result;
}

const struct rpc_method service_methods[] = {
	{ METHOD("GetDevicePluginOptions"), &empty__descriptor, get_options, false },
	{ METHOD("ListAndWatch"), &empty__descriptor, list, true },
	{ METHOD("GetPreferredAllocation"), &preferred_allocation_request__descriptor, prefer, false },
	{ METHOD("Allocate"), &allocate_request__descriptor, allocate, false },
	{ 0 },
};
