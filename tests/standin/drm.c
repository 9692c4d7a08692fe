/*
 * The memory queries of xe and i915, for LD_PRELOAD. A stand-in render node is a plain file with a line
 * "TOTAL USED" for each tile. The layouts are written as offsets, apart from allot's structures.
 */
#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "machine.h"

#define XE_DEVICE_QUERY 0xc0286440
#define I915_QUERY 0xc0106479

enum {
	REGION_WORDS = 11,
	MOST_REGIONS = 5,
	XE_HEADER_WORDS = 1,
	I915_HEADER_WORDS = 2,
};

/*
 * The host's memory comes first, as it does from the real drivers. Returns the size, or 0 for an empty node.
 */
static size_t describe(int fd, uint64_t *answer, size_t header_words, bool gives_used)
{
	char text[256] = "";
	char *at = text;
	uint64_t count = 1;

	if (pread(fd, text, sizeof text - 1, 0) <= 0)
		return 0;
	answer[header_words + 1] = UINT64_C(1) << 40;
	for (uint64_t total; count < MOST_REGIONS && (total = strtoull(at, &at, 10)); count++) {
		uint64_t *region = answer + header_words + count * REGION_WORDS;
		uint64_t used = strtoull(at, &at, 10);

		region[0] = 1 | count << 16;
		region[1] = total;
		region[2] = gives_used ? used : total - used;
	}
	answer[0] = count;
	return (header_words + count * REGION_WORDS) * sizeof *answer;
}

static int refuse(void)
{
	errno = EINVAL;
	return -1;
}

static int xe_query(int fd, uint64_t *query)
{
	uint64_t answer[XE_HEADER_WORDS + MOST_REGIONS * REGION_WORDS] = { 0 };
	uint64_t size = describe(fd, answer, XE_HEADER_WORDS, true);
	uint64_t offered = query[1] >> 32;

	if (size == 0 || (uint32_t)query[1] != 1 || (offered != 0 && offered != size))
		return refuse();
	if (offered)
		memcpy((void *)(uintptr_t)query[2], answer, size);
	query[1] = size << 32 | 1;
	return 0;
}

static int i915_query(int fd, const uint64_t *query)
{
	uint64_t answer[I915_HEADER_WORDS + MOST_REGIONS * REGION_WORDS] = { 0 };
	uint64_t size = describe(fd, answer, I915_HEADER_WORDS, false);
	uint64_t *item = (uint64_t *)(uintptr_t)query[1];

	if (query[0] != 1)
		return refuse();
	if (size == 0 || item[0] != 4 || item[1] < size) {
		item[1] = (uint32_t)-EINVAL;
		return 0;
	}
	memcpy((void *)(uintptr_t)item[2], answer, size);
	item[1] = size;
	return 0;
}

EXPORT int ioctl(int fd, unsigned long request, ...)
{
	va_list args;

	va_start(args, request);
	void *argument = va_arg(args, void *);
	va_end(args);

	if (request == XE_DEVICE_QUERY)
		return xe_query(fd, argument);
	if (request == I915_QUERY)
		return i915_query(fd, argument);
	return (int)syscall(SYS_ioctl, fd, request, argument);
}
