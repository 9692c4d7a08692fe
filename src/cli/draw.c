/* Drawing a view of the context's devices and leases: once, or repeatedly with --watch. */
#include "cli/commands.h"

#define HOME "\033[H"
#define CLEAR_TO_LINE_END "\033[K"
#define CLEAR_BELOW "\033[J"

/* Overwrites the last picture in place, which does not flicker as clearing the screen would. */
static void overlay(struct text *out, const struct screen *screen, const char *picture)
{
	text_add(out, HOME);
	for (size_t row = 1; *picture && row < screen->rows; row++) {
		size_t length = strcspn(picture, "\n");

		text_append(out, picture, length);
		text_add(out, CLEAR_TO_LINE_END "\n");
		picture += length + (picture[length] == '\n');
	}
	text_add(out, CLEAR_BELOW);
}

int draw_context(struct context *context, const struct settings *settings,
		 void (*draw)(struct text *out, const struct screen *screen, struct context *context,
			      const struct settings *settings))
{
	for (bool first = true;; first = false) {
		struct screen screen = screen_of(STDOUT_FILENO);
		bool in_place = settings->watch && screen.is_terminal && !settings->json;
		SCOPED_TEXT picture = { 0 };
		SCOPED_TEXT out = { 0 };
		struct error error;

		if (!first && context_discover(context, context->inventory.extras, &error) < 0)
			return report_error(&error);
		if (context_read_leases(context, &error) < 0 && first)
			log_error(&error);
		draw(&picture, &screen, context, settings);
		if (in_place)
			overlay(&out, &screen, text_string(&picture));
		if (print_result(in_place ? &out : &picture) != EXIT_SUCCESS)
			return EXIT_FAILURE;
		if (!settings->watch)
			return EXIT_SUCCESS;
		clock_sleep(SECOND);
	}
}
