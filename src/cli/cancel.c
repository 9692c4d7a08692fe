/* allot cancel */
#include "lease/cancel.h"

#include "cli/commands.h"

int command_cancel(const struct settings *settings)
{
	SCOPED_CONTEXT context = NO_CONTEXT;
	struct error error;
	int status = EXIT_SUCCESS;

	if (!settings->operands[0]) {
		log_message("cancel needs the id of a lease; 'allot ps' shows them");
		return EXIT_USAGE;
	}
	if (open_context(&context, settings, &error) < 0)
		return report_error(&error);
	for (char **name = settings->operands; *name; name++)
		if (lease_cancel(&context, *name, &error) < 0)
			status = report_error(&error);
	return status;
}
