/* allot ps */
#include "cli/commands.h"
#include "show/leases.h"

static void draw(struct text *out, const struct screen *screen, struct context *context,
		 const struct settings *settings)
{
	if (settings->json) {
		leases_as_json(out, context, settings->all);
		return;
	}
	say_if_simulated(context, out);
	leases_as_tables(out, screen, context, settings->all);
}

int command_ps(const struct settings *settings)
{
	SCOPED_CONTEXT context = NO_CONTEXT;
	struct error error;

	if (discover_context(&context, settings, 0, &error) < 0 || context_read_leases(&context, &error) < 0)
		return report_error(&error);
	return draw_context(&context, settings, draw);
}
