#include "kubelet/pod_resources.h"

#include "kubelet/rpc/client.h"

bool plugin_device_has_id(const struct plugin_device *plugin_device, const char *id)
{
	const char *rest = after_prefix(id, plugin_device->device.id);
	const char *number = rest ? after_prefix(rest, SHARE_MARK) : NULL;
	uint64_t share;

	if (plugin_device->shares == 1)
		return rest && !*rest;
	return number && scan_whole(number, &share) && share < plugin_device->shares;
}

ListPodResourcesResponse *pod_resources_list(const char *kubelet_folder, struct error *error)
{
	SCOPED(rpc_call_close) struct rpc_call call = NO_RPC_CALL;
	const Empty request = EMPTY__INIT;
	struct sockaddr_un address;
	int fd = http2_address(&address, kubelet_folder, POD_RESOURCES_FOLDER "/kubelet.sock", error)
			 ?: http2_connect(&address, error);

	if (fd < 0 || rpc_call_start(&call, fd, "/v1.PodResourcesLister/List", &request.base, error) < 0 ||
	    rpc_call_finish(&call, error) == RPC_FAILED)
		return NULL;
	return message_unpack(&call.reply, &list_pod_resources_response__descriptor, error);
}

static bool is_id_of(const char *id, const struct device *device)
{
	return after_prefix(id, device->id) == id + id_length(id);
}

static bool is_of_its_vendor(const char *resource, const struct plugin_device *plugin_device)
{
	const struct vendor *vendor = plugin_device->device.vendor;

	return equal(resource, vendor->resource_name) || equal(resource, plugin_device->own_resource) ||
	       (vendor->partition_resources && after_prefix(resource, vendor->partition_resources));
}

/*
 * Whether `id`, a device that a pod holds but that is no longer offered, may overlap this plugin device. If
 * the inventory has no trace of it, it may have been on any card.
 */
static bool may_overlap(const char *id, const struct device_scan *scan,
			const struct plugin_device *plugin_device)
{
	if (device_scan_find(scan, id, id_length(id)))
		return false;
	FOR_EACH_DEVICE (device, &scan->inventory)
		if (is_id_of(id, device))
			return device->reason == REASON_PARTITIONED &&
			       pci_same(&device->pci, &plugin_device->device.pci);
	return true;
}

static bool has_conflict(const ContainerDevices *held, const struct device_scan *scan,
			 const struct plugin_device *plugin_device)
{
	for (size_t i = 0; i < held->n_device_ids; i++) {
		const char *id = held->device_ids[i];

		if (is_id_of(id, &plugin_device->device)
			    ? !equal(held->resource_name, plugin_device->resource) ||
				      !plugin_device_has_id(plugin_device, id)
			    : is_of_its_vendor(held->resource_name, plugin_device) &&
				      may_overlap(id, scan, plugin_device))
			return true;
	}
	return false;
}

const PodResources *pod_resources_find_conflict(const ListPodResourcesResponse *pods,
						const struct device_scan *scan,
						const struct plugin_device *plugin_device)
{
	for (size_t p = 0; pods && p < pods->n_pod_resources; p++) {
		const PodResources *pod = pods->pod_resources[p];

		for (size_t c = 0; c < pod->n_containers; c++)
			for (size_t d = 0; d < pod->containers[c]->n_devices; d++)
				if (has_conflict(pod->containers[c]->devices[d], scan, plugin_device))
					return pod;
	}
	return NULL;
}
