#include "kubelet/device_scan.h"
#include "vendor/vendors.h"

#include <strings.h>

static bool is_wanted(const struct config *config, const struct vendor *vendor)
{
	return !config->vendor || equal(config->vendor, vendor->name);
}

/*
 * Finds a device that already has all these nodes, as the tiles of one Intel card do. A container that is
 * given one such device has them all.
 */
static const struct plugin_device *find_with_same_nodes(const struct device_scan *scan,
							const struct names *nodes)
{
	FOR_EACH_PLUGIN_DEVICE (plugin_device, scan) {
		size_t same = 0;

		while (same < nodes->count && names_has(&plugin_device->nodes, nodes->items[same]))
			same++;
		if (same == nodes->count)
			return plugin_device;
	}
	return NULL;
}

static int name_resource(struct plugin_device *plugin_device, const struct machine *machine,
			 struct error *error)
{
	const struct vendor *vendor = plugin_device->device.vendor;
	SCOPED_TEXT name = { 0 };

	if (vendor->name_resource)
		vendor->name_resource(&name, machine, &plugin_device->device);
	else
		text_add(&name, vendor->resource_name);
	COPY(plugin_device->own_resource, text_string(&name));
	return name.length > 0 ? 0 : fail(error, ERROR_SYSTEM, "see 'allot doctor'", "its kind is not known");
}

static int add_device(struct device_scan *scan, const struct machine *machine, const struct config *config,
		      const struct device *device, struct error *error)
{
	struct plugin_device plugin_device = { .device = *device,
					       .shares = device->indivisible ? 1 : config->shares };
	SCOPED_NAMES nodes = { 0 };

	/* A device that needs repair is listed as unhealthy, so the node's capacity shows the loss. */
	if (!device_is_usable(device) && !device->needs_repair)
		return fail(error, ERROR_SYSTEM, device->remedy, "%s", device->detail);
	if (name_resource(&plugin_device, machine, error) < 0 ||
	    device_add_nodes(&nodes, machine, device, error) < 0)
		return -1;
	if (config->partition_size[0] && device->vendor->partitioner &&
	    strcasecmp(device->profile, config->partition_size) != 0)
		return fail(error, ERROR_IMPOSSIBLE, "run 'allot mig apply -f' on the same file",
			    "GPUPartitionSize is %s, and this is %s", config->partition_size,
			    device->profile[0] ? device->profile : "a whole card");

	const struct plugin_device *twin = find_with_same_nodes(scan, &nodes);

	if (twin)
		return fail(error, ERROR_IMPOSSIBLE, NULL, "it goes with %s, which has the same node",
			    twin->device.id);
	if (!APPEND(scan->devices, scan->count))
		return fail_memory(error);
	plugin_device.device.processes = NULL;
	plugin_device.device.process_count = 0;
	plugin_device.nodes = nodes;
	nodes = (struct names){ 0 };
	scan->devices[scan->count - 1] = plugin_device;
	return 0;
}

static void add_devices(struct device_scan *scan, const struct machine *machine, const struct config *config,
			struct status_log *log)
{
	FOR_EACH_DEVICE (device, &scan->inventory) {
		bool has_partitions = device->reason == REASON_PARTITIONED && !device->remedy;
		struct error error;

		if (is_wanted(config, device->vendor) && !has_partitions &&
		    add_device(scan, machine, config, device, &error) < 0) {
			fail_within(&error, "%s is not offered", device->id);
			status_log_error(log, &error);
		}
	}
}

static void find_vendor_files(struct vendor_files *vendor_files, const struct machine *machine,
			      const struct config *config, const struct vendor *vendor)
{
	struct error *error = &vendor_files->error;

	if (vendor_add_control_nodes(&vendor_files->control_nodes, machine, vendor, error) == 0 &&
	    vendor->add_driver)
		vendor->add_driver(&vendor_files->driver, machine, config->driver_folder, error);
}

struct device_scan *device_scan_run(const struct machine *machine, const struct config *config,
				    struct status_log *log)
{
	struct device_scan *scan = calloc(1, sizeof *scan);
	bool has_files[VENDOR_COUNT] = { 0 };
	struct error error;

	if (!scan)
		return NULL;
	if (inventory_discover(&scan->inventory, machine, WITH_LINKS | WITH_DRIVERLESS, &error) < 0) {
		status_log_error(log, &error);
		free(scan);
		return NULL;
	}
	for (size_t i = 0; i < scan->inventory.finding_count; i++)
		if (finding_is_logged(&scan->inventory.findings[i]))
			status_log_add(log, "%s", scan->inventory.findings[i].text);
	add_devices(scan, machine, config, log);
	FOR_EACH_PLUGIN_DEVICE (plugin_device, scan) {
		size_t v = vendor_number(plugin_device->device.vendor);

		if (!has_files[v])
			find_vendor_files(&scan->vendor_files[v], machine, config, vendors[v]);
		has_files[v] = true;
	}
	if (scan->count == 0)
		status_log_add(log, "there is no device to offer; waiting for one");
	return scan;
}

struct plugin_device *device_scan_find(const struct device_scan *scan, const char *id, size_t length)
{
	FOR_EACH_PLUGIN_DEVICE (plugin_device, scan)
		if (strncmp(plugin_device->device.id, id, length) == 0 && !plugin_device->device.id[length])
			return plugin_device;
	return NULL;
}

void device_scan_free(struct device_scan *scan)
{
	if (!scan)
		return;
	FOR_EACH_PLUGIN_DEVICE (plugin_device, scan)
		names_free(&plugin_device->nodes);
	FOR_EACH_VENDOR (v) {
		names_free(&scan->vendor_files[v].control_nodes);
		mounts_free(&scan->vendor_files[v].driver);
	}
	inventory_free(&scan->inventory);
	free(scan->devices);
	free(scan);
}
