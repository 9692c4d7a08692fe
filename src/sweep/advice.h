/* What a sweep's peaks say about how its tasks should book memory. */
#pragma once

#include "base/text.h"
#include "job/use.h"

/* Over the tasks that were measured, apart from those of `-m auto`. */
struct peaks {
	uint64_t count;
	uint64_t loads;         /* their sum */
	struct job_use fullest; /* the one that used the largest part of its booking */
};

void advice_note(struct peaks *peaks, const struct job_use *use);
/* Adds one sentence, or nothing if the bookings were about right. */
void advice_write(struct text *out, const struct peaks *peaks);
