/* A report as a picture: a timeline for each device, and a box with a tooltip for each attempt. */
#include "base/escape.h"
#include "sweep/report/report.h"

#define LEFT 90
#define LETTER_WIDTH 8
#define PLOT_WIDTH 800
#define RIGHT 100
#define TOP 44
#define TIMELINE_HEIGHT 28
#define TIMELINE_PITCH 36
#define BOTTOM 56
#define MOST_TICKS 8
#define MOST_ROWS 8
#define LABEL_HEIGHT 9
#define LABEL_LETTER_WIDTH 6
#define LABEL_MARGIN 2
/* Past this, boxes are narrower than a pixel, and a browser is slow to draw them. */
#define MOST_BOXES 5000

#define GOOD "#3b82c4"
#define BAD "#d1453b"
#define OTHER "#9aa1a9"

static const char *colour_of(struct status status)
{
	return status_succeeded(status) ? GOOD : status_failed(status) ? BAD : OTHER;
}

static double x_of(const struct report *report, nanos time)
{
	return LEFT + PLOT_WIDTH * (double)time / (double)MAX(report->summary.elapsed, 1);
}

/* Tasks that share a device are stacked. Takes and returns the first row free at the start. */
static size_t take_row(nanos *free_at, const struct interval *interval)
{
	size_t row = 0;

	while (row + 1 < MOST_ROWS && free_at[row] > interval->start)
		row++;
	free_at[row] = interval->end;
	return row;
}

/* The task's number and as many of its values as fit. A box that is too small has only its tooltip. */
static void draw_label(struct text *out, const struct report *report, uint32_t task, double x, double y,
		       double width, double height)
{
	const struct task_row *row = task_rows_find(&report->tasks, task);
	size_t room = (size_t)MAX(width - LABEL_MARGIN, 0) / LABEL_LETTER_WIDTH;
	SCOPED_TEXT label = { 0 };

	text_printf(&label, "%u", task);
	if (height < LABEL_HEIGHT || label.length > room)
		return;
	for (size_t i = 0; row && i < MAX(row->values.count, 1); i++) {
		size_t length = label.length;

		text_add(&label, i == 0 ? ": " : " ");
		escape_terminal(&label, row->values.count > 0 ? row->values.items[i] : row->command);
		if (display_width(text_string(&label)) > room) {
			text_truncate(&label, length);
			break;
		}
	}
	text_printf(out,
		    "<text x=\"%.1f\" y=\"%.1f\" fill=\"#fff\" font-size=\"%d\" text-anchor=\"middle\" "
		    "pointer-events=\"none\">",
		    x + width / 2, y + (height + LABEL_HEIGHT) / 2 - 1, LABEL_HEIGHT);
	escape_xml(out, text_string(&label));
	text_add(out, "</text>\n");
}

static void draw_box(struct text *out, const struct report *report, const struct interval *interval, double y,
		     double height)
{
	double x = x_of(report, interval->start);
	double width = MAX(x_of(report, interval->end) - x, 1.5);
	SCOPED_TEXT title = { 0 };

	text_printf(&title, "task %u, ", interval->task);
	status_describe(&title, interval->status);
	text_printf(&title, ", %s: %.300s", format_duration(interval->end - interval->start).text,
		    report_command(report, interval->task) ?: "");
	text_printf(out,
		    "<rect x=\"%.2f\" y=\"%.2f\" width=\"%.2f\" height=\"%.2f\" fill=\"%s\" stroke=\"#fff\" "
		    "stroke-width=\"0.5\"><title>",
		    x, y, width, height, colour_of(interval->status));
	escape_xml(out, text_string(&title));
	text_add(out, "</title></rect>\n");
	draw_label(out, report, interval->task, x, y, width, height);
}

/*
 * Draws the group of overlapping intervals that starts at `first`, and returns its end. The timeline's height
 * is divided within each group, so an interval that overlaps no other gets all of it.
 */
static const struct interval *draw_group(struct text *out, const struct report *report,
					 const struct interval *first, const struct interval *limit, size_t y)
{
	nanos scratch[MOST_ROWS] = { 0 };
	nanos free_at[MOST_ROWS] = { 0 };
	const struct interval *end = first;
	nanos covered = 0;
	size_t rows = 1;

	do {
		size_t row = take_row(scratch, end);

		rows = MAX(rows, row + 1);
		covered = MAX(covered, end->end);
	} while (++end < limit && end->start < covered);

	double height = (double)TIMELINE_HEIGHT / (double)rows;

	for (const struct interval *interval = first; interval < end; interval++)
		draw_box(out, report, interval, (double)y + height * (double)take_row(free_at, interval),
			 height);
	return end;
}

static void draw_boxes(struct text *out, const struct report *report, const struct timeline *timeline,
		       size_t y)
{
	for (size_t i = timeline->first, limit = i + timeline->count; i < limit;)
		i = draw_group(out, report, report->intervals + i, report->intervals + limit, y) -
		    report->intervals;
}

static void draw_samples(struct text *out, const struct report *report, const struct timeline *timeline,
			 size_t y)
{
	struct sample samples[PLOT_WIDTH];

	timeline_sample(report, timeline, samples, PLOT_WIDTH);
	for (size_t i = 0; i < PLOT_WIDTH; i++)
		text_printf(out,
			    "<rect x=\"%zu\" y=\"%zu\" width=\"1\" height=\"%d\" fill=\"%s\" "
			    "opacity=\"%.2f\"/>\n",
			    LEFT + i, y, TIMELINE_HEIGHT, samples[i].failed ? BAD : GOOD,
			    samples[i].failed ? 1 : samples[i].busy);
}

static void draw_timeline(struct text *out, const struct report *report, const struct timeline *timeline,
			  size_t y)
{
	size_t baseline = y + TIMELINE_HEIGHT / 2 + 4;

	text_printf(out, "<text x=\"%d\" y=\"%zu\" text-anchor=\"end\">", LEFT - 10, baseline);
	escape_xml(out, timeline->label);
	text_add(out, "<title>");
	escape_xml(out, timeline->id);
	text_printf(
		out,
		"</title></text>\n<rect x=\"%d\" y=\"%zu\" width=\"%d\" height=\"%d\" fill=\"#eef0f2\"/>\n",
		LEFT, y, PLOT_WIDTH, TIMELINE_HEIGHT);
	(report->interval_count <= MOST_BOXES ? draw_boxes : draw_samples)(out, report, timeline, y);
	text_printf(out, "<text x=\"%d\" y=\"%zu\">%.0f%% busy</text>\n", LEFT + PLOT_WIDTH + 10, baseline,
		    timeline_busy_percent(report, timeline));
}

static nanos tick_interval(nanos elapsed)
{
	static const nanos round[] = { SECOND / 10, SECOND / 2,  SECOND,      2 * SECOND,
				       5 * SECOND,  10 * SECOND, 30 * SECOND, MINUTE,
				       2 * MINUTE,  5 * MINUTE,  10 * MINUTE, 30 * MINUTE,
				       HOUR,        2 * HOUR,    6 * HOUR,    12 * HOUR };

	for (size_t i = 0; i < ARRAY_SIZE(round); i++)
		if (elapsed / MOST_TICKS < round[i])
			return round[i];
	return (elapsed / MOST_TICKS / DAY + 1) * DAY;
}

static void draw_axis_and_key(struct text *out, const struct report *report, size_t y)
{
	static const char *const key[][2] = { { GOOD, "succeeded" },
					      { BAD, "failed" },
					      { OTHER, "interrupted or running" } };

	for (nanos time = 0; time <= report->summary.elapsed; time += tick_interval(report->summary.elapsed))
		text_printf(out,
			    "<text x=\"%.0f\" y=\"%zu\" text-anchor=\"middle\" fill=\"#555\">%s</text>\n",
			    x_of(report, time), y + 10, format_duration(time).text);
	for (size_t i = 0; i < ARRAY_SIZE(key); i++)
		text_printf(out,
			    "<rect x=\"%zu\" y=\"%zu\" width=\"12\" height=\"12\" fill=\"%s\"/><text "
			    "x=\"%zu\" y=\"%zu\">%s</text>\n",
			    LEFT + 110 * i, y + 26, key[i][0], LEFT + 110 * i + 18, y + 37, key[i][1]);
}

void report_as_svg(struct text *out, const struct report *report)
{
	size_t axis = TOP + TIMELINE_PITCH * report->timeline_count;
	int overhang = MAX(LETTER_WIDTH * (int)report_label_width(report) + 20 - LEFT, 0);
	int width = overhang + LEFT + PLOT_WIDTH + RIGHT;

	text_printf(out,
		    "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%zu\" "
		    "viewBox=\"%d 0 %d %zu\" font-family=\"sans-serif\" font-size=\"13\">\n"
		    "<rect x=\"%d\" width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
		    "<text x=\"%d\" y=\"26\" font-size=\"15\" font-weight=\"bold\">",
		    width, axis + BOTTOM, -overhang, width, axis + BOTTOM, -overhang, LEFT);
	summary_write_counts(out, &(struct screen){ 0 }, &report->summary);
	text_add(out, "</text>\n");
	for (size_t i = 0; i < report->timeline_count; i++)
		draw_timeline(out, report, &report->timelines[i], TOP + TIMELINE_PITCH * i);
	draw_axis_and_key(out, report, axis);
	text_add(out, "</svg>\n");
}
