/* allot snapshot */
#include "machine/snapshot.h"

#include "cli/commands.h"
#include "machine/system.h"
#include "mig/cards.h"

int command_snapshot(const struct settings *settings)
{
	SCOPED(recording_free) struct recording recording = { 0 };
	SCOPED_SITE site = NO_SITE;
	SCOPED_MIG_CARDS cards = { 0 };
	SCOPED_TEXT out = { 0 };
	struct error error;

	if (open_site(&site, settings, &error) < 0)
		return report_error(&error);
	machine_start_recording(&site.machine, &recording);
	/* A machine on which discovery fails is the one most worth recording. */
	if (site_discover(&site, WITH_EVERYTHING, &error) < 0)
		remark_error(&error);
	system_visit_cores(&site.machine);
	free(traits_learn(&site.machine, &site.inventory));
	if (!inventory_has_driver_fault(&site.inventory))
		mig_cards_read(&cards, &site, &error); /* a failure is recorded like any answer */
	say_if_simulated(&site, NULL);
	recording_seal(&recording);
	snapshot_write(&out, &recording);
	return print_result(&out);
}
