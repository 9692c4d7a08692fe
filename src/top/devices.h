/* The upper part of `allot top`: a line for each device. */
#pragma once

#include "lease/status.h"
#include "top/pane.h"

#define TREND_LENGTH 32

/* Each device's utilisation at the latest readings. Empty when zeroed. */
struct trends {
	struct trend {
		uint64_t key;
		uint64_t utilization[TREND_LENGTH]; /* the newest last; UNKNOWN where there is none */
	} * items;
	size_t count;
};

void trends_add(struct trends *trends, const struct inventory *inventory);
/* Fills the pane, and writes the line of headings that goes above it. */
void top_add_devices(struct pane *pane, struct text *headings, const struct screen *screen,
		     const struct context *context, const struct machine_status *status,
		     const struct trends *trends);
