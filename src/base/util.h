/* Small macros and functions that are used everywhere. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* -1, 0 or 1, for comparison functions. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

/* Scope releases resources, so every failure is a plain return. errno survives the release. */
#define SCOPED(release) __attribute__((cleanup(release)))
#define SCOPED_FD SCOPED(close_fd) int
#define SCOPED_MEMORY SCOPED(free_pointee)

static inline void close_fd(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}

static inline void free_pointee(void *pointer)
{
	int saved = errno;

	free(*(void **)pointer);
	errno = saved;
}

/* move_fd and MOVE take ownership out of a scoped variable, so that the resource is not released with it. */
static inline int move_fd(int *fd)
{
	int moved = *fd;

	*fd = -1;
	return moved;
}

#define MOVE(pointer)                                                                                        \
	({                                                                                                   \
		__typeof__(pointer) moved_ = (pointer);                                                      \
		(pointer) = NULL;                                                                            \
		moved_;                                                                                      \
	})

static inline bool equal(const char *a, const char *b)
{
	return strcmp(a, b) == 0;
}

/* What follows the prefix, or NULL if the string does not start with it. */
static inline const char *after_prefix(const char *string, const char *prefix)
{
	size_t length = strlen(prefix);

	return strncmp(string, prefix, length) == 0 ? string + length : NULL;
}

static inline const char *plural(size_t count)
{
	return count == 1 ? "" : "s";
}

static inline void copy_string(char *to, size_t size, const char *from)
{
	if (!memccpy(to, from, '\0', size - 1))
		to[size - 1] = '\0';
}

/* Copies into an array, cutting what does not fit. */
#define COPY(array, string) copy_string(array, sizeof(array), string)

/*
 * Adds a zeroed element to a heap array and gives its address, or NULL when memory runs out.
 * The capacity is never stored: it is the count rounded up to a power of two.
 */
#define APPEND(array, count) ((__typeof__(array))append_element(&(array), &(count), sizeof *(array)))

static inline void *append_element(void *array_pointer, size_t *count, size_t size)
{
	char *array;

	memcpy(&array, array_pointer, sizeof array);
	if ((*count & (*count - 1)) == 0) {
		array = reallocarray(array, *count ? 2 * *count : 1, size);
		if (!array)
			return NULL;
		memcpy(array_pointer, &array, sizeof array);
	}
	return memset(array + (*count)++ * size, 0, size);
}

/* A qsort that accepts an empty array. qsort itself must not be passed NULL. */
#define SORT(array, count, compare) ((count) > 1 ? qsort(array, count, sizeof *(array), compare) : (void)0)
