#include "job/use.h"

#include "base/quantity.h"

void use_describe_shortage(struct text *out, enum shortage shortage, const struct job_use *use)
{
	static const char *const causes[] = { [SHORTAGE_LIKELY] = "perhaps out of GPU memory",
					      [SHORTAGE_REPORTED] = "out of GPU memory",
					      [SHORTAGE_ENFORCED] = "ended by --enforce" };

	if (shortage == SHORTAGE_NONE)
		return;
	text_printf(out, ", %s", causes[shortage]);
	if (use->peak > 0)
		text_printf(out, " at a peak of %s", format_size(use->peak).text);
	if (use->booking_kind == BOOKING_SHARE && use->booked > 0)
		text_printf(out, " with %s booked", format_size(use->booked).text);
}
