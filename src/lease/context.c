/* A machine, its inventory and its ledger, opened together. */
#include "lease/holders.h"

int site_open(struct site *site, const char *name, struct error *error)
{
	const char *by_variable = name ? NULL : env_setting("ALLOT_MACHINE");

	if (machine_open(&site->machine, name ?: by_variable, error) < 0)
		return by_variable ? fail_within(error, "ALLOT_MACHINE") : -1;
	site->ledger = ledger_for(&site->machine);
	return 0;
}

int site_discover(struct site *site, unsigned extras, struct error *error)
{
	inventory_free(&site->inventory);
	if (inventory_discover(&site->inventory, &site->machine, extras, error) < 0)
		return -1;
	site->discovered_at = clock_now();
	site->discovery_time = site->discovered_at - site->inventory.taken_at;
	return 0;
}

void site_close(struct site *site)
{
	ledger_close(&site->ledger);
	inventory_free(&site->inventory);
	machine_close(&site->machine);
}

static bool has_real_devices(const struct machine *like)
{
	SCOPED_SITE real = NO_SITE;
	struct error error;

	if (machine_open(&real.machine, NULL, &error) < 0)
		return false;
	real.machine.helper = like->helper;
	real.machine.ask_instead = like->ask_instead;
	if (site_discover(&real, 0, &error) < 0)
		return false;
	/* The GPU that nearly every laptop has is no reason to refuse a demonstration. */
	for (size_t i = 0; i < real.inventory.usable; i++)
		if (!real.inventory.devices[i].last_resort)
			return true;
	return false;
}

/* A forgotten variable would send jobs to real cards under leases that nobody else sees. */
int site_check_simulation(struct site *site, struct error *error)
{
	if (!machine_is_simulated(&site->machine) || site_is_inside_lease(site) ||
	    !has_real_devices(&site->machine))
		return 0;
	return fail(error, ERROR_INPUT, NULL,
		    "ALLOT_MACHINE=%s is set, but this machine has real GPUs; unset it, or give --machine %s",
		    site->machine.name, site->machine.name);
}

bool site_is_inside_lease(struct site *site)
{
	return env_setting("ALLOT_LEASE") && holders_read(site, &(struct error){ 0 }) == 0 &&
	       lease_enclosing(&site->ledger);
}
