/* allot ps */
#include "base/user.h"
#include "cli/commands.h"
#include "show/leases.h"

static void draw(struct text *out, const struct screen *screen, struct context *context,
		 const struct settings *settings)
{
	/* Only one's own ended jobs are on record. */
	bool is_own = settings->user == NO_USER || settings->user == user_id();
	struct lease_listing listing = { settings->columns, settings->user, settings->all && is_own,
					 settings->no_header };

	if (settings->json) {
		leases_as_json(out, context, &listing);
		return;
	}
	say_if_simulated(context, settings->columns || settings->no_header ? NULL : out);
	leases_as_tables(out, screen, context, &listing);
}

int command_ps(const struct settings *settings)
{
	SCOPED_CONTEXT context = NO_CONTEXT;
	struct error error;

	if (settings->columns && (settings->json || settings->all)) {
		log_message("-o chooses columns for the running and waiting jobs; leave out %s",
			    settings->json ? "--json" : "--all");
		return EXIT_USAGE;
	}
	if (discover_context(&context, settings, 0, &error) < 0 || context_read_leases(&context, &error) < 0)
		return report_error(&error);
	return draw_context(&context, settings, draw);
}
