/* allot export */
#include "export/export.h"

#include <stdio.h>
#include <strings.h>

#include "base/spelling.h"
#include "cli/commands.h"
#include "export/prometheus.h"
#include "show/devices.h"

static const struct format {
	const char *name;
	unsigned extras; /* what it needs of discovery */
	/* The output is kept as a file for the whole node, where a missing device would go unnoticed. */
	bool is_kept;
	/* NULL for the metrics, which are of leases too. */
	int (*write)(struct text *out, const struct export_input *input, struct error *error);
} formats[] = {
	{ "cdi", 0, true, export_cdi },
	{ "gres", WITH_LINKS, true, export_gres },
	{ "hq", 0, false, export_hq },
	{ "prometheus", 0, false, NULL },
};

static const struct format *find_format(char *const *operands, struct error *error)
{
	struct spelling spelling = { .word = operands[0] ?: "" };

	if (operands[0] && operands[1]) {
		fail(error, ERROR_INPUT, NULL, "unexpected '%s'; see 'allot export --help'", operands[1]);
		return NULL;
	}
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		if (spelling_offer(&spelling, formats[i].name))
			return &formats[i];
	if (operands[0])
		spelling_fail(&spelling, "format", error);
	else
		fail(error, ERROR_INPUT, NULL, "name a format: %s", spelling.choices);
	return NULL;
}

static void warn_about_hidden(const struct inventory *inventory, const char *vendor)
{
	FOR_EACH_DEVICE (device, inventory)
		if (!device_is_usable(device) && device->reason != REASON_PARTITIONED &&
		    (!vendor || strcasecmp(vendor, device->vendor->name) == 0))
			log_message("%s is left out: %s", device->id, device->detail);
}

/* A machine whose cards have all failed is what monitoring is for, so having none is no error here. */
static int print_metrics(struct context *context, const struct settings *settings)
{
	SCOPED_TEXT out = { 0 };
	struct error error;

	if (settings->spec.request.vendor) {
		log_message("the metrics are of the whole machine; leave out --vendor");
		return EXIT_USAGE;
	}
	if (context_read_leases(context, &error) < 0)
		return report_error(&error);
	say_if_simulated(context, NULL);
	export_prometheus(&out, context);
	return print_result(&out);
}

int command_export(const struct settings *settings)
{
	const char *vendor = settings->spec.request.vendor;
	SCOPED_CONTEXT context = NO_CONTEXT;
	SCOPED_TEXT out = { 0 };
	struct export_input input = { .machine = &context.machine, .inventory = &context.inventory };
	struct error error;
	const struct format *format = find_format(settings->operands, &error);

	if (!format || discover_context(&context, settings, format->extras | WITH_DRIVERLESS, &error) < 0)
		return report_error(&error);
	if (!format->write)
		return print_metrics(&context, settings);
	input.devices = usable_devices(&context.inventory);
	if (request_filter(&settings->spec.request, &context.inventory, &input.devices, &error) < 0)
		return report_error(&error);
	request_drop_last_resorts(&settings->spec.request, &context.inventory, &input.devices);
	if (bitset_is_empty(&input.devices)) {
		char example[64];

		snprintf(example, sizeof example, "export %s --machine a100x4", format->name);
		log_message("no %s%sdevice can be used here, so there is nothing to export", vendor ?: "",
			    vendor ? " " : "");
		devices_explain(&context, example);
		return EXIT_FAILURE;
	}
	say_if_simulated(&context, NULL);
	if (format->is_kept)
		warn_about_hidden(&context.inventory, vendor);
	return format->write(&out, &input, &error) < 0 ? report_error(&error) : print_result(&out);
}
