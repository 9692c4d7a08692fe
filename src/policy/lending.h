/* What the schedule must know to lend devices: when they will be free, and which preemptible jobs give way.
 * Pure. */
#pragma once

#include "policy/schedule.h"

/* Books the holdings on the schedule's devices. */
void lending_book(struct schedule *schedule, nanos now);
/* Notes that the waiter counts on those devices, and returns by when it will start. Call it before
 * queue_promise. */
nanos lending_note(struct schedule *schedule, const struct queue_waiter *waiter,
		   const struct judgement *judgement, nanos now);
/* Marks as few preemptible jobs as make room for the waiter there, the youngest first. Call it before
 * queue_promise. */
void lending_displace(struct schedule *schedule, const struct queue_waiter *waiter,
		      const struct bitset *devices);
