/* A machine, its inventory and its ledger, opened together. */
#include "lease/holders.h"

int context_open(struct context *context, const char *name, struct error *error)
{
	const char *by_variable = name ? NULL : env_setting("ALLOT_MACHINE");

	if (machine_open(&context->machine, name ?: by_variable, error) < 0)
		return by_variable ? fail_within(error, "ALLOT_MACHINE") : -1;
	context->ledger = ledger_for(&context->machine);
	return 0;
}

int context_discover(struct context *context, unsigned extras, struct error *error)
{
	inventory_free(&context->inventory);
	if (inventory_discover(&context->inventory, &context->machine, extras, error) < 0)
		return -1;
	context->discovered_at = clock_now();
	context->discovery_time = context->discovered_at - context->inventory.taken_at;
	return 0;
}

void context_close(struct context *context)
{
	ledger_close(&context->ledger);
	inventory_free(&context->inventory);
	machine_close(&context->machine);
}

static bool has_real_devices(const struct machine *like)
{
	SCOPED_CONTEXT real = NO_CONTEXT;
	struct error error;

	if (machine_open(&real.machine, NULL, &error) < 0)
		return false;
	real.machine.helper = like->helper;
	real.machine.ask_instead = like->ask_instead;
	if (context_discover(&real, 0, &error) < 0)
		return false;
	/* The GPU that nearly every laptop has is no reason to refuse a demonstration. */
	for (size_t i = 0; i < real.inventory.usable; i++)
		if (!real.inventory.devices[i].last_resort)
			return true;
	return false;
}

/* A forgotten variable would send jobs to real cards under leases that nobody else sees. */
int context_check_simulation(struct context *context, struct error *error)
{
	if (!machine_is_simulated(&context->machine) || context_is_inside_lease(context) ||
	    !has_real_devices(&context->machine))
		return 0;
	return fail(error, ERROR_INPUT, NULL,
		    "ALLOT_MACHINE=%s is set, but this machine has real GPUs; unset it, or give --machine %s",
		    context->machine.name, context->machine.name);
}

bool context_is_inside_lease(struct context *context)
{
	return env_setting("ALLOT_LEASE") && holders_read(context, &(struct error){ 0 }) == 0 &&
	       lease_enclosing(&context->ledger);
}
