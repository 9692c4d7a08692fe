/* allot ls */
#include "cli/commands.h"
#include "show/devices.h"
#include "vendor/declared/declared.h"

static const char *columns_for(const struct settings *settings, bool any_hidden)
{
	if (settings->columns)
		return settings->columns;
	return any_hidden        ? DEFAULT_COLUMNS_OF_ALL
	       : settings->watch ? DEFAULT_COLUMNS_OF_WATCH
				 : DEFAULT_COLUMNS;
}

/* Only what will be shown is asked for. */
static unsigned extras_for(const struct settings *settings)
{
	bool sensors = settings->json || devices_show_sensors(columns_for(settings, false));

	return (settings->all ? WITH_WHOLE_BUS : 0) | WITH_DRIVERLESS | (sensors ? WITH_SENSORS : 0) |
	       (settings->count || settings->watch ? 0 : WITH_CONTEXTS);
}

static bool is_renumbered(const struct inventory *inventory)
{
	for (size_t i = 0; i < inventory->usable; i++)
		if (inventory->devices[i].number != inventory->devices[i].index)
			return true;
	return false;
}

static void draw(struct text *out, const struct screen *screen, struct context *context,
		 const struct settings *settings)
{
	const struct inventory *inventory = &context->inventory;
	size_t shown = settings->all ? inventory->count : inventory->usable;
	const char *usual = columns_for(settings, shown > inventory->usable);
	SCOPED_TEXT columns = { 0 };

	if (!settings->columns && is_renumbered(inventory))
		text_printf(&columns, "index,number,%s", after_prefix(usual, "index,"));
	else
		text_add(&columns, usual);

	struct device_listing listing = {
		.columns = text_string(&columns),
		.all = settings->all,
		.no_header = settings->no_header,
	};

	if (settings->json) {
		devices_as_json(out, context, settings->all);
		return;
	}
	/* Output that is meant for a script does not get the line about a simulated machine. */
	say_if_simulated(context, settings->count || settings->columns || settings->no_header ? NULL : out);
	if (settings->count)
		text_printf(out, "%zu\n", shown);
	else if (shown > 0)
		devices_as_table(out, screen, context, &listing);
}

static void warn_about_hidden(const struct context *context, const struct settings *settings)
{
	const struct inventory *inventory = &context->inventory;
	size_t hidden = inventory->count - inventory->usable;

	if (inventory->count == 0 || (inventory->usable == 0 && !settings->all)) {
		log_message(inventory->count ? "no GPU can be used here" : "no GPU found");
		devices_explain(context, "ls --machine a100x4");
	} else if (hidden > 0 && !settings->all && !settings->json && !settings->count &&
		   !settings->columns) {
		log_message("%zu more hidden; 'allot ls --all' says why", hidden);
	}
}

int command_ls(const struct settings *settings)
{
	SCOPED_CONTEXT context = NO_CONTEXT;
	struct error error;

	if (settings->json + settings->count + (settings->columns != NULL) > 1) {
		log_message("--json, --count and -o each choose the output; give one of them");
		return EXIT_USAGE;
	}
	if (discover_context(&context, settings, extras_for(settings), &error) < 0)
		return report_error(&error);

	int status = draw_context(&context, settings, draw);
	const struct declarations *declarations = context.machine.declarations;

	warn_about_hidden(&context, settings);
	if (declarations && declarations->error.code == ERROR_INPUT) {
		log_message("to correct the configuration: %s",
			    declarations->error.remedy ?: "see the line named above");
		return EXIT_FAILURE;
	}
	return inventory_has_driver_fault(&context.inventory) ? EXIT_FAILURE : status;
}
