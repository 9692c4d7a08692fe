#include "kubelet/census.h"
#include "vendor/vendors.h"

#include <strings.h>

static bool is_wanted(const struct config *config, const struct vendor *vendor)
{
	return !config->vendor || equal(config->vendor, vendor->name);
}

/* Such as the tiles of one Intel card. A container that is given one has them all. */
static const struct ware *twin_of(const struct census *census, const struct names *nodes)
{
	FOR_EACH_WARE (ware, census) {
		size_t same = 0;

		while (same < nodes->count && names_has(&ware->nodes, nodes->items[same]))
			same++;
		if (same == nodes->count)
			return ware;
	}
	return NULL;
}

static int name_resource(struct ware *ware, const struct machine *machine, struct error *error)
{
	const struct vendor *vendor = ware->device.vendor;
	SCOPED_TEXT name = { 0 };

	if (vendor->name_resource)
		vendor->name_resource(&name, machine, &ware->device);
	else
		text_add(&name, vendor->resource_name);
	COPY(ware->own_resource, text_string(&name));
	return name.length > 0 ? 0 : fail(error, ERROR_SYSTEM, "see 'allot doctor'", "its kind is not known");
}

static int add_ware(struct census *census, const struct machine *machine, const struct config *config,
		    const struct device *device, struct error *error)
{
	struct ware ware = { .device = *device, .shares = device->indivisible ? 1 : config->shares };
	SCOPED_NAMES nodes = { 0 };

	if (!device_is_usable(device))
		return fail(error, ERROR_SYSTEM, device->remedy, "%s", device->detail);
	if (name_resource(&ware, machine, error) < 0 || device_add_nodes(&nodes, machine, device, error) < 0)
		return -1;
	if (config->partition_size[0] && device->vendor->partitioner &&
	    strcasecmp(device->profile, config->partition_size) != 0)
		return fail(error, ERROR_IMPOSSIBLE, "run 'allot mig apply -f' on the same file",
			    "GPUPartitionSize is %s, and this is %s", config->partition_size,
			    device->profile[0] ? device->profile : "a whole card");

	const struct ware *twin = twin_of(census, &nodes);

	if (twin)
		return fail(error, ERROR_IMPOSSIBLE, NULL, "it goes with %s, which has the same node",
			    twin->device.id);
	if (!APPEND(census->wares, census->count))
		return fail_memory(error);
	ware.device.processes = NULL;
	ware.device.process_count = 0;
	ware.nodes = nodes;
	nodes = (struct names){ 0 };
	census->wares[census->count - 1] = ware;
	return 0;
}

static void add_wares(struct census *census, const struct machine *machine, const struct config *config,
		      struct notices *notices)
{
	FOR_EACH_DEVICE (device, &census->inventory) {
		bool has_partitions = device->reason == REASON_PARTITIONED && !device->remedy;
		struct error error;

		if (is_wanted(config, device->vendor) && !has_partitions &&
		    add_ware(census, machine, config, device, &error) < 0) {
			fail_within(&error, "%s is not offered", device->id);
			notice_error(notices, &error);
		}
	}
}

static void find_supplies(struct supplies *supplies, const struct machine *machine,
			  const struct config *config, const struct vendor *vendor)
{
	if (vendor_add_control_nodes(&supplies->control_nodes, machine, vendor, &supplies->lack) == 0 &&
	    vendor->add_driver)
		vendor->add_driver(&supplies->driver, machine, config->driver_folder, &supplies->lack);
}

struct census *census_take(const struct machine *machine, const struct config *config,
			   struct notices *notices)
{
	struct census *census = calloc(1, sizeof *census);
	bool is_supplied[VENDOR_COUNT] = { 0 };
	struct error error;

	if (!census)
		return NULL;
	if (inventory_discover(&census->inventory, machine, WITH_LINKS | WITH_DRIVERLESS, &error) < 0) {
		notice_error(notices, &error);
		free(census);
		return NULL;
	}
	for (size_t i = 0; i < census->inventory.finding_count; i++)
		if (finding_is_logged(&census->inventory.findings[i]))
			notice(notices, "%s", census->inventory.findings[i].text);
	add_wares(census, machine, config, notices);
	FOR_EACH_WARE (ware, census) {
		size_t v = vendor_number(ware->device.vendor);

		if (!is_supplied[v])
			find_supplies(&census->supplies[v], machine, config, vendors[v]);
		is_supplied[v] = true;
	}
	if (census->count == 0)
		notice(notices, "there is no device to offer; waiting for one");
	return census;
}

struct ware *census_find(const struct census *census, const char *id, size_t length)
{
	FOR_EACH_WARE (ware, census)
		if (strncmp(ware->device.id, id, length) == 0 && !ware->device.id[length])
			return ware;
	return NULL;
}

void census_free(struct census *census)
{
	if (!census)
		return;
	FOR_EACH_WARE (ware, census)
		names_free(&ware->nodes);
	FOR_EACH_VENDOR (v) {
		names_free(&census->supplies[v].control_nodes);
		mounts_free(&census->supplies[v].driver);
	}
	inventory_free(&census->inventory);
	free(census->wares);
	free(census);
}
