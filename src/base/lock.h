/* Locks on byte ranges. They belong to an open file, not a process, and last until its last copy closes. */
#pragma once

#include <fcntl.h>

#include "base/util.h"

/* A range of bytes. A length of 0 means every offset from `start` on. */
struct span {
	int64_t start;
	int64_t length;
};

static inline int lock_call(int fd, int command, struct flock *lock, short type, struct span span)
{
	*lock = (struct flock){
		.l_type = type, .l_whence = SEEK_SET, .l_start = span.start, .l_len = span.length
	};
	return fcntl(fd, command, lock);
}

static inline int lock_set(int fd, short type, struct span span)
{
	int result = lock_call(fd, F_OFD_SETLK, &(struct flock){ 0 }, type, span);

	if (result < 0 && errno == EACCES)
		errno = EAGAIN;
	return result;
}

/* Fails with EAGAIN if another open file holds a lock on part of the span. */
static inline int lock_take(int fd, struct span span)
{
	return lock_set(fd, F_WRLCK, span);
}

/* The same, except that several open files can hold such a lock together. */
static inline int lock_share(int fd, struct span span)
{
	return lock_set(fd, F_RDLCK, span);
}

static inline void lock_drop(int fd, struct span span)
{
	lock_call(fd, F_OFD_SETLK, &(struct flock){ 0 }, F_UNLCK, span);
}

/*
 * Whether another open file has a lock in the span. If so, `found` gets one such lock. If the call fails, the
 * span is reported as locked.
 */
static inline bool lock_find(int fd, struct span span, struct span *found)
{
	struct flock lock;

	lock_call(fd, F_OFD_GETLK, &lock, F_WRLCK, span);
	if (found)
		*found = (struct span){ lock.l_start, lock.l_len };
	return lock.l_type != F_UNLCK;
}
