/* Times and durations, in nanoseconds. */
#pragma once

#include <limits.h>
#include <time.h>

#include "base/util.h"

typedef int64_t nanos;

#define MICROSECOND ((nanos)1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define FOREVER INT64_MAX

static inline nanos clock_read(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * SECOND + time.tv_nsec;
}

/*
 * For deadlines: it never jumps. It is the machine's own monotonic clock even inside a time namespace, so
 * that processes can compare their times.
 */
nanos clock_now(void);

/* For people: since 1970. */
static inline nanos clock_calendar(void)
{
	return clock_read(CLOCK_REALTIME);
}

static inline int compare_nanos(const void *a, const void *b)
{
	return COMPARE(*(const nanos *)a, *(const nanos *)b);
}

static inline nanos deadline_after(nanos duration)
{
	return duration == FOREVER ? FOREVER : clock_now() + duration;
}

/* The timeout that makes poll(2) return at the deadline, and not just before it. */
static inline int poll_timeout(nanos deadline)
{
	if (deadline == FOREVER)
		return -1;

	nanos left = deadline - clock_now();

	return left <= 0 ? 0 : (int)MIN((left + MILLISECOND - 1) / MILLISECOND, INT_MAX);
}

static inline void clock_sleep(nanos duration)
{
	nanosleep(&(struct timespec){ .tv_sec = duration / SECOND, .tv_nsec = duration % SECOND }, NULL);
}
