/*
 * Reservations in a pass of the schedule. Pure.
 *
 * Ahead of its time a reservation counts on the cards that it costs least to keep, and those are lent to jobs
 * that are guessed to end by then. Once its start is nearer than half of its length, it counts on the cards
 * that are free first, and lends them only by time-outs. From its time on it takes them as they come free,
 * and holds them to its end. It books nothing: its owner's jobs take ordinary leases on its cards, and so can
 * outlast it.
 */
#pragma once

#include "policy/queue/waiters.h"

/* Once the holdings are booked: sorts the reservations by time, and finds the cards that each counts on. */
void reservations_plan(struct schedule *schedule, nanos now);

/* Those of the waiter's candidates that it may have if it starts now. */
struct bitset reservations_allow(const struct schedule *schedule, const struct waiter *waiter, nanos now);

/*
 * When the waiter is guessed to have enough of the devices that it `asked` for, if it also waits for
 * reservations to end; or FOREVER. `wanted` has, for each device, how many earlier waiters wait for it.
 */
nanos reservations_guess_start(const struct schedule *schedule, const struct waiter *waiter,
			       const struct bitset *asked, const unsigned *wanted, nanos now);

/* Once the waiters are judged: finds what each takes. They count on the devices in `wanted`. */
void reservations_take(struct schedule *schedule, const struct bitset *wanted, nanos now);
