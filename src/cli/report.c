/* allot report */
#include "sweep/report/report.h"

#include "cli/commands.h"

int command_report(const struct settings *settings)
{
	SCOPED(report_free) struct report report = { 0 };
	struct screen screen = screen_of(STDOUT_FILENO);
	SCOPED_TEXT out = { 0 };
	struct error error;

	if (!settings->operands[0] || settings->operands[1]) {
		log_message("report takes one sweep's log folder, as in: allot report allot-logs/NAME");
		return EXIT_USAGE;
	}
	if (settings->json && settings->svg) {
		log_message("--json and --svg each choose the output; give one of them");
		return EXIT_USAGE;
	}
	if (report_load(&report, settings->operands[0], &error) < 0)
		return report_error(&error);
	if (settings->json)
		report_as_json(&out, &report);
	else if (settings->svg)
		report_as_svg(&out, &report);
	else
		report_as_text(&out, &screen, &report);
	return print_result(&out) ?: report.summary.succeeded < summary_total(&report.summary);
}
