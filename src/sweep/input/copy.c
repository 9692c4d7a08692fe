#include "sweep/input/copy.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/env.h"

#define LARGEST_COPY_IN_MEMORY (4 * MIB)

int private_copy(int fd, uint64_t limit)
{
	struct stat status;
	uint64_t size = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? (uint64_t)status.st_size : limit;
	SCOPED_FD copy = size <= LARGEST_COPY_IN_MEMORY ? memfd_create("allot-input", MFD_CLOEXEC)
							: open(env_setting("TMPDIR") ?: "/tmp",
							       O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	SCOPED_TEXT chunk = { 0 };
	uint64_t copied = 0;

	while (copy >= 0 && MAX(size, copied) <= limit) {
		ssize_t got = text_read_some(&chunk, fd);

		if (got < 0 || text_write(&chunk, copy) < 0)
			return -1;
		if (got == 0)
			return lseek(copy, 0, SEEK_SET) == 0 ? move_fd(&copy) : -1;
		copied += got;
		text_truncate(&chunk, 0);
	}
	errno = copy >= 0 ? EFBIG : errno;
	return -1;
}
