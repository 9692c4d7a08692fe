/* allot snapshot */
#include "machine/snapshot.h"

#include "cli/commands.h"
#include "machine/system.h"
#include "mig/cards.h"

int command_snapshot(const struct settings *settings)
{
	SCOPED(recording_free) struct recording recording = { 0 };
	SCOPED_CONTEXT context = NO_CONTEXT;
	SCOPED_MIG_CARDS cards = { 0 };
	SCOPED_TEXT out = { 0 };
	struct error error;

	if (open_context(&context, settings, &error) < 0)
		return report_error(&error);
	machine_start_recording(&context.machine, &recording);
	/* A machine on which discovery fails is the one most worth recording. */
	if (context_discover(&context, WITH_EVERYTHING, &error) < 0)
		log_error(&error);
	system_visit_cores(&context.machine);
	free(device_caps_learn(&context.machine, &context.inventory));
	if (!inventory_has_driver_fault(&context.inventory))
		mig_cards_read(&cards, &context, &error); /* a failure is recorded like any answer */
	say_if_simulated(&context, NULL);
	recording_seal(&recording);
	snapshot_write(&out, &recording);
	return print_result(&out);
}
