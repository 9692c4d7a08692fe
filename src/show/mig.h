/* A card's profiles, and a picture of its slots. */
#pragma once

#include "base/screen.h"
#include "device/mig.h"
#include "lease/lease.h"

void mig_show_profiles(struct text *out, const struct screen *screen, const struct mig_card *card,
		       size_t index);
void mig_show_layout(struct text *out, const struct screen *screen, const struct context *context,
		     const struct mig_card *card, size_t index);
