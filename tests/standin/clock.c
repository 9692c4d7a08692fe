/*
 * A clock that a test can move or stop, for LD_PRELOAD. All processes that share the file STANDIN_CLOCK see a
 * change at once. libfaketime keeps a semaphore in /dev/shm, which would stay there whenever a test kills a
 * process.
 */
#include "machine.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define SECOND INT64_C(1000000000)

/* In nanoseconds. tests/support/clock.py has the same fields. */
struct settings {
	_Atomic int64_t advanced;
	_Atomic int64_t calendar_lead; /* over the monotonic clock */
	_Atomic int64_t stopped_at;    /* by the real monotonic clock; or 0 */
	_Atomic int64_t skip_per_hang;
	_Atomic int64_t skipped;
};

static struct settings *settings;
static int (*real_clock_gettime)(clockid_t, struct timespec *);

__attribute__((constructor)) static void load(void)
{
	int fd = open(getenv("STANDIN_CLOCK") ?: "", O_RDWR | O_CLOEXEC);

	real_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime");
	if (fd < 0)
		return;
	settings = mmap(NULL, sizeof *settings, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (settings == MAP_FAILED)
		abort();
	close(fd);
}

static int64_t real_time(clockid_t clock)
{
	struct timespec now;

	real_clock_gettime(clock, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved */
EXPORT int clock_gettime(clockid_t clock, struct timespec *result)
{
	/* Another library's constructor may ask before this one's has run. */
	if (!real_clock_gettime)
		load();
	if (!settings || (clock != CLOCK_MONOTONIC && clock != CLOCK_REALTIME))
		return real_clock_gettime(clock, result);

	int64_t now = real_time(CLOCK_MONOTONIC);
	int64_t stopped_at = settings->stopped_at;

	if (stopped_at && now > stopped_at)
		now = stopped_at;
	now += settings->advanced + settings->skipped +
	       (clock == CLOCK_REALTIME ? settings->calendar_lead : 0);
	*result = (struct timespec){ now / SECOND, now % SECOND };
	return 0;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
EXPORT time_t time(time_t *result)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	if (result)
		*result = now.tv_sec;
	return now.tv_sec;
}

/* Returns whether the test wants time to pass quickly during a hang. */
EXPORT bool standin_clock_skip_hang(void)
{
	if (!settings || !settings->skip_per_hang)
		return false;
	settings->skipped += settings->skip_per_hang;
	return true;
}
