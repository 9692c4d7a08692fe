#include "base/clock.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "base/scan.h"
#include "base/text.h"

#define NOT_YET_READ INT64_MIN

/* The file of offsets describes the namespace that children get, which after unshare(2) is another one. */
static bool shares_clock_with_children(void)
{
	struct stat own;
	struct stat children;

	return stat("/proc/self/ns/time", &own) == 0 &&
	       stat("/proc/self/ns/time_for_children", &children) == 0 && own.st_ino == children.st_ino;
}

/* How far this process's time namespace has moved the monotonic clock. Outside one that is 0. */
static nanos read_offset(void)
{
	SCOPED_TEXT offsets = { 0 };

	text_read_file(&offsets, AT_FDCWD, "/proc/self/timens_offsets", KIB);

	const char *line = scan_field(text_string(&offsets), "monotonic") ?: "";
	char *rest;
	nanos offset = strtoll(line, &rest, 10) * SECOND;

	offset += strtoll(rest, NULL, 10);
	return offset != 0 && shares_clock_with_children() ? offset : 0;
}

nanos clock_now(void)
{
	static _Atomic nanos offset = NOT_YET_READ;

	if (offset == NOT_YET_READ) {
		int saved = errno;

		offset = read_offset();
		errno = saved;
	}
	return clock_read(CLOCK_MONOTONIC) - offset;
}
