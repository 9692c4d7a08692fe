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

static void list_share(struct text *reply, const struct plugin_device *plugin_device, unsigned share)
{
	ListAndWatchResponse response = LIST_AND_WATCH_RESPONSE__INIT;
	TopologyInfo topology = TOPOLOGY_INFO__INIT;
	NUMANode node = NUMANODE__INIT;
	Device device = DEVICE__INIT;
	char id[sizeof plugin_device->device.id + 16];

	snprintf(id, sizeof id, plugin_device->shares > 1 ? "%s" SHARE_MARK "%u" : "%s",
		 plugin_device->device.id, share);
	node.id = plugin_device->device.numa;
	topology.nodes = (NUMANode *[]){ &node };
	topology.n_nodes = 1;
	device.id = id;
	device.health = plugin_device->is_healthy ? "Healthy" : "Unhealthy";
	device.topology = plugin_device->device.numa >= 0 ? &topology : NULL;
	response.devices = (Device *[]){ &device };
	response.n_devices = 1;
	message_append(reply, &response.base);
}

static int list(const void *data, const void *request, struct text *reply, struct error *error)
{
	const struct resource *resource = data;

	(void)request, (void)error;
	FOR_EACH_PLUGIN_DEVICE (plugin_device, resource->state->scan)
		for (unsigned share = 0;
		     share < plugin_device->shares && equal(plugin_device->resource, resource->name); share++)
			list_share(reply, plugin_device, share);
	return 0;
}

static const struct plugin_device *find_device(const struct resource *resource, const char *id,
					       struct error *error)
{
	const struct plugin_device *plugin_device =
		device_scan_find(resource->state->scan, id, id_length(id));

	if (plugin_device && equal(plugin_device->resource, resource->name) &&
	    plugin_device_has_id(plugin_device, id))
		return plugin_device;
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

/* A device that the kubelet says the container could have. */
struct offer {
	const struct plugin_device *plugin_device;
	char *id;
	unsigned free_shares;
	bool is_required;
};

/* The kubelet's list may be slightly out of date, so an unknown or unhealthy device is silently skipped. */
static void add_offers(struct offer *by_index, const struct resource *resource, char **ids, size_t count,
		       bool are_required)
{
	for (size_t i = 0; i < count; i++) {
		const struct plugin_device *plugin_device =
			find_device(resource, ids[i], &(struct error){ 0 });
		struct offer *offer = plugin_device && plugin_device->is_healthy
					      ? &by_index[plugin_device->device.index]
					      : NULL;

		if (!offer)
			continue;
		if (!offer->id || are_required || strverscmp(ids[i], offer->id) < 0)
			offer->id = ids[i];
		offer->plugin_device = plugin_device;
		offer->free_shares += !are_required;
		offer->is_required |= are_required;
	}
}

/* Pods that share a card slow each other down. So taken shares count as load, and the emptiest cards win. */
static struct candidate candidate_for(const struct offer *offer)
{
	unsigned shares = offer->plugin_device->shares;

	return (struct candidate){ .device = offer->plugin_device->device.index,
				   .outside = WHOLE * (shares - MIN(offer->free_shares, shares)) / shares,
				   .is_required = offer->is_required };
}

static int prefer_for(const struct resource *resource, const ContainerPreferredAllocationRequest *request,
		      struct text *reply, struct error *error)
{
	const struct inventory *inventory = &resource->state->scan->inventory;
	SCOPED_MEMORY struct offer *offers = calloc(inventory->usable + 1, sizeof *offers);
	SCOPED_MEMORY struct candidate *candidates = calloc(inventory->usable + 1, sizeof *candidates);
	SCOPED_MEMORY char **ids = calloc(inventory->usable + 1, sizeof *ids);
	ContainerPreferredAllocationResponse container = CONTAINER_PREFERRED_ALLOCATION_RESPONSE__INIT;
	PreferredAllocationResponse response = PREFERRED_ALLOCATION_RESPONSE__INIT;
	size_t count = 0;

	if (!offers || !candidates || !ids)
		return fail_memory(error);
	if (request->allocation_size < 0 ||
	    (size_t)request->allocation_size < request->n_must_include_device_ids)
		return fail(error, ERROR_INPUT, NULL, "%d devices cannot include the %zu that they must",
			    request->allocation_size, request->n_must_include_device_ids);
	for (size_t i = 0; i < request->n_must_include_device_ids; i++)
		if (!find_device(resource, request->must_include_device_ids[i], error))
			return -1;
	add_offers(offers, resource, request->available_device_ids, request->n_available_device_ids, false);
	add_offers(offers, resource, request->must_include_device_ids, request->n_must_include_device_ids,
		   true);
	for (size_t i = 0; i < inventory->usable; i++)
		if (offers[i].plugin_device)
			candidates[count++] = candidate_for(&offers[i]);

	/* If the reply has too few devices, the kubelet adds others, and Allocate checks the result. */
	struct bitset best = place(inventory, candidates, count, MIN((size_t)request->allocation_size, count),
				   PACKING_PACK);

	FOR_EACH_BIT (index, &best)
		ids[container.n_device_ids++] = offers[index].id;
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

static int choose_devices(const struct resource *resource, const ContainerAllocateRequest *request,
			  struct bitset *chosen, struct error *error)
{
	if (request->n_devices_ids == 0)
		return fail(error, ERROR_INPUT, NULL, "the request names no device");
	for (size_t i = 0; i < request->n_devices_ids; i++) {
		const struct plugin_device *plugin_device =
			find_device(resource, request->devices_ids[i], error);

		if (!plugin_device)
			return -1;
		if (!plugin_device->is_healthy)
			return fail(error, ERROR_IMPOSSIBLE, "allot-kubelet's log says why",
				    "%s is unhealthy", plugin_device->device.id);
		if (bitset_has(chosen, plugin_device->device.index) && plugin_device->shares == 1)
			return fail(error, ERROR_INPUT, NULL, "%s is named twice", plugin_device->device.id);
		if (bitset_has(chosen, plugin_device->device.index))
			return fail(error, ERROR_IMPOSSIBLE,
				    "a second share of a device adds nothing, so ask for fewer",
				    "%zu shares were asked for, and fewer devices have one free",
				    request->n_devices_ids);
		bitset_add(chosen, plugin_device->device.index);
	}
	return 0;
}

static int append_allocation(struct text *reply, const struct vendor *vendor, const struct names *nodes,
			     const struct mounts *driver, struct error *error)
{
	SCOPED_MEMORY DeviceSpec *specs = calloc(nodes->count + 1, sizeof *specs);
	SCOPED_MEMORY Mount *mounts = calloc(driver->count + 1, sizeof *mounts);
	SCOPED_MEMORY DeviceSpec **spec_list = calloc(nodes->count + 1, sizeof(void *));
	SCOPED_MEMORY Mount **mount_list = calloc(driver->count + 1, sizeof(void *));
	ContainerAllocateResponse container = CONTAINER_ALLOCATE_RESPONSE__INIT;
	ContainerAllocateResponse__EnvsEntry variable = CONTAINER_ALLOCATE_RESPONSE__ENVS_ENTRY__INIT;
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
	variable.key = (char *)vendor->container_variable.name;
	variable.value = (char *)vendor->container_variable.value;
	container.envs = (ContainerAllocateResponse__EnvsEntry *[]){ &variable };
	container.n_envs = variable.key ? 1 : 0;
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
	const struct device_scan *scan = resource->state->scan;
	struct bitset chosen = { 0 };
	SCOPED_NAMES nodes = { 0 };

	if (choose_devices(resource, request, &chosen, error) < 0)
		return -1;

	const struct vendor *vendor = scan->inventory.devices[bitset_next(&chosen, 0)].vendor;
	const struct vendor_files *vendor_files = &scan->vendor_files[vendor_number(vendor)];

	/* In the scan's order, since the kubelet's order is random. */
	FOR_EACH_PLUGIN_DEVICE (plugin_device, scan)
		if (plugin_device->is_healthy && bitset_has(&chosen, plugin_device->device.index) &&
		    names_unite(&nodes, &plugin_device->nodes) < 0)
			return fail_memory(error);
	if (names_unite(&nodes, &vendor_files->control_nodes) < 0)
		return fail_memory(error);
	return append_allocation(reply, vendor, &nodes, &vendor_files->driver, error);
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
