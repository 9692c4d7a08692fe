#include "sweep/advice.h"

#include "base/quantity.h"
#include "base/scan.h"

/* Two tasks that are busier than this would mostly wait for each other. */
#define HIGHEST_LOAD_WORTH_PACKING 70

static double part_used(const struct job_use *use)
{
	return (double)use->peak / (double)use->booked;
}

void advice_note(struct peaks *peaks, const struct job_use *use)
{
	if (use->peak == 0 || use->booked == 0 || use->booked == UNKNOWN || use->booking_kind == BOOKING_AUTO)
		return;
	if (peaks->count++ == 0 || part_used(use) > part_used(&peaks->fullest))
		peaks->fullest = *use;
	peaks->loads += use->load;
}

void advice_write(struct text *out, const struct peaks *peaks)
{
	const struct job_use *fullest = &peaks->fullest;

	if (fullest->booking_kind == BOOKING_SHARE && fullest->peak > fullest->booked)
		text_printf(out, "tasks peaked at %s, but booked %s: book more, or try -m auto",
			    format_size(fullest->peak).text, format_size(fullest->booked).text);
	else if (peaks->count > 1 && part_used(fullest) < 0.45 &&
		 peaks->loads / peaks->count <= HIGHEST_LOAD_WORTH_PACKING)
		text_printf(out, "tasks peaked at %s of %s: try -m auto", format_size(fullest->peak).text,
			    format_size(fullest->booked).text);
}
