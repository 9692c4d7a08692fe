/* A bar, and a line for each device or node, below the log's lines. It is drawn only on a terminal. */
#pragma once

#include "sweep/dispatch/dispatcher.h"
#include "sweep/intake.h"
#include "sweep/summary.h"

struct progress {
	const struct dispatcher *dispatcher;
	const struct intake *intake;
	const struct summary *summary; /* of this start alone */
};

void progress_begin(void);
/* Draws it if it is time to, and returns when it next will be. */
nanos progress_update(const struct progress *progress);
/* The sweep was stopped, and whatever was drawn has since scrolled away. */
void progress_forget(void);
void progress_end(void);
