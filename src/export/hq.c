/* Options for `hq worker start`. They hold no blank or quote, so a shell's $(...) splits them rightly. */
#include "base/log.h"
#include "base/screen.h"
#include "export/export.h"
#include "vendor/vendors.h"

/*
 * HyperQueue sets only a vendor's first visibility variable. If the worker inherits a second one, it must
 * allow index 0, or it hides the task's GPU.
 */
static void warn_about_second_filter(const struct machine *machine, const char *entry)
{
	SCOPED_MEMORY char *name = strndup(entry, strcspn(entry, "="));
	SCOPED_TEXT assignment = { 0 };
	const char *inherited = name ? machine_variable(machine, name) : NULL;

	text_printf(&assignment, "%s=", name ?: "");
	if (inherited && *inherited != '0' && vendors_is_mask_assignment(text_string(&assignment)))
		log_message("start the worker without %s, or that will hide the tasks' GPUs", name);
}

/* HyperQueue copies a resource's name into the vendor's variable, so the name is the variable's value. */
static int add_name(struct text *out, const struct export_input *input, const struct device *device,
		    bool is_first, struct error *error)
{
	struct handover handover = {
		.inventory = input->inventory, .devices = &device, .count = 1, .share = 1
	};
	SCOPED(env_free) struct env_changes changes = { 0 };
	size_t before = out->length;
	const char *entry;

	if (device->vendor->hand_over(&handover, &changes, error) < 0)
		return -1;
	for (size_t i = 0; (entry = env_change_at(&changes, i)); i++) {
		const char *value = after_prefix(after_prefix(entry, device->vendor->masks[0]) ?: "", "=");

		if (value)
			text_add(out, value);
		else if (is_first)
			warn_about_second_filter(input->machine, entry);
	}
	/* A job that has all of a host's TPU chips gets no variable, but the resource still needs a name. */
	if (out->length == before)
		text_printf(out, "%d", device->runtime_index);
	return 0;
}

static int add_resource(struct text *out, const struct export_input *input, const struct vendor *vendor,
			struct error *error)
{
	const struct device *devices = input->inventory->devices;
	struct bitset left = { 0 };
	bool is_first = true;

	FOR_EACH_BIT (i, &input->devices)
		if (devices[i].vendor == vendor)
			bitset_add(&left, i);
	if (bitset_is_empty(&left))
		return 0;
	if (!vendor->known_to_hyperqueue)
		log_message("HyperQueue sets no variable for %s devices: a task must copy "
			    "HQ_RESOURCE_VALUES_gpus_%s "
			    "to %s",
			    vendor->title, vendor->name, vendor->masks[0]);
	text_printf(out, " --resource=gpus/%s=[", vendor->name);
	FOR_EACH_BIT (leader, &left) {
		text_add(out, is_first ? "[" : ",[");
		FOR_EACH_BIT (i, &left) {
			if (devices[i].numa != devices[leader].numa)
				continue;
			text_add(out, i == leader ? "" : ",");
			if (add_name(out, input, &devices[i], is_first, error) < 0)
				return -1;
			bitset_remove(&left, i);
			is_first = false;
		}
		text_add_char(out, ']');
	}
	text_add_char(out, ']');
	return 0;
}

int export_hq(struct text *out, const struct export_input *input, struct error *error)
{
	text_add(out, "--detect-resources=cpus,mem");
	FOR_EACH_VENDOR_WITH (vendor, input->machine->declarations)
		if (add_resource(out, input, vendor, error) < 0)
			return -1;
	text_add_char(out, '\n');
	return 0;
}
