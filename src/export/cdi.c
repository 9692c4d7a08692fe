/* A spec of the Container Device Interface, which Podman, Docker, containerd and CRI-O read. */
#include <stdio.h>

#include "base/json.h"
#include "base/log.h"
#include "base/screen.h"
#include "device/vendor.h"
#include "export/export.h"

/* The first version in which a name may start with a digit. A runtime refuses versions newer than its own. */
#define CDI_VERSION "0.5.0"

static void write_nodes(struct json *json, const struct names *nodes)
{
	json_open(json, "deviceNodes", '[');
	for (size_t i = 0; i < nodes->count; i++) {
		json_open(json, NULL, '{');
		json_string(json, "path", nodes->items[i]);
		json_close(json, '}');
	}
	json_close(json, ']');
}

static void write_mounts(struct json *json, const struct mounts *mounts)
{
	static const char *const options[] = { "bind", "ro", "nosuid", "nodev" };

	json_open(json, "mounts", '[');
	for (size_t i = 0; i < mounts->count; i++) {
		json_open(json, NULL, '{');
		json_string(json, "hostPath", mounts->items[i].from);
		json_string(json, "containerPath", mounts->items[i].to);
		json_open(json, "options", '[');
		for (size_t o = 0; o < ARRAY_SIZE(options); o++)
			json_string(json, NULL, options[o]);
		json_close(json, ']');
		json_close(json, '}');
	}
	json_close(json, ']');
}

static void write_variable(struct json *json, const struct vendor *vendor)
{
	SCOPED_TEXT entry = { 0 };

	if (!vendor->container_variable.name)
		return;
	text_printf(&entry, "%s=%s", vendor->container_variable.name, vendor->container_variable.value);
	json_open(json, "env", '[');
	json_string(json, NULL, text_string(&entry));
	json_close(json, ']');
}

static void write_device(struct json *json, const char *name, const struct names *nodes)
{
	json_open(json, NULL, '{');
	json_string(json, "name", name);
	json_open(json, "containerEdits", '{');
	write_nodes(json, nodes);
	json_close(json, '}');
	json_close(json, '}');
}

static int write_devices(struct json *json, const struct export_input *input, struct error *error)
{
	SCOPED_NAMES all = { 0 };

	json_open(json, "devices", '[');
	FOR_EACH_BIT (index, &input->devices) {
		const struct device *device = &input->inventory->devices[index];
		SCOPED_NAMES nodes = { 0 };
		char number[16];

		if (device_add_nodes(&nodes, input->machine, device, error) < 0)
			return -1;
		if (names_unite(&all, &nodes) < 0)
			return fail_memory(error);
		snprintf(number, sizeof number, "%d", index);
		write_device(json, number, &nodes);
		write_device(json, device->id, &nodes);
	}
	write_device(json, "all", &all);
	json_close(json, ']');
	return 0;
}

static int write_common(struct json *json, const struct machine *machine, const struct vendor *vendor,
			struct error *error)
{
	SCOPED_NAMES nodes = { 0 };
	SCOPED_MOUNTS driver = { 0 };

	if (vendor_add_control_nodes(&nodes, machine, vendor, error) < 0)
		return -1;
	if (vendor->add_driver && machine_is_recording(machine))
		log_message("it has no files, so the driver's libraries are left out");
	else if (vendor->add_driver && vendor->add_driver(&driver, machine, NULL, error) < 0)
		return -1;
	json_open(json, "containerEdits", '{');
	write_variable(json, vendor);
	write_nodes(json, &nodes);
	write_mounts(json, &driver);
	json_close(json, '}');
	return 0;
}

int export_cdi(struct text *out, const struct export_input *input, struct error *error)
{
	const struct device *devices = input->inventory->devices;
	const struct vendor *vendor = devices[bitset_next(&input->devices, 0)].vendor;
	struct json json = { .out = out };

	FOR_EACH_BIT (index, &input->devices)
		if (devices[index].vendor != vendor)
			return fail(error, ERROR_INPUT, NULL,
				    "a CDI spec is of one vendor; make one with --vendor %s, and one with "
				    "--vendor %s",
				    vendor->name, devices[index].vendor->name);
	json_open(&json, NULL, '{');
	json_string(&json, "cdiVersion", CDI_VERSION);
	json_string(&json, "kind", vendor->resource_name);
	if (write_devices(&json, input, error) < 0 || write_common(&json, input->machine, vendor, error) < 0)
		return -1;
	json_close(&json, '}');
	return 0;
}
