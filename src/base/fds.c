#include "base/fds.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/names.h"
#include "base/scan.h"

void fds_drop_stdio(void)
{
	int null = open("/dev/null", O_RDWR);

	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		if (null >= 0)
			dup2(null, fd);
		else
			close(fd);
	}
	if (null > STDERR_FILENO)
		close(null);
}

static void close_between(int first, int last)
{
	SCOPED_NAMES open_fds = { 0 };

	if (first > last)
		return;
#ifdef SYS_close_range
	if (syscall(SYS_close_range, first, last, 0) == 0)
		return;
#endif
	names_list(&open_fds, AT_FDCWD, "/proc/self/fd");
	for (size_t i = 0; i < open_fds.count; i++) {
		int fd = (int)scan_decimal(open_fds.items[i]);

		if (fd >= first && fd <= last)
			close(fd);
	}
}

void fds_close_others(const int *kept, size_t count)
{
	for (int first = STDERR_FILENO + 1;;) {
		int next_kept = INT_MAX;

		for (size_t i = 0; i < count; i++)
			if (kept[i] >= first)
				next_kept = MIN(next_kept, kept[i]);
		close_between(first, next_kept - 1);
		if (next_kept == INT_MAX)
			return;
		first = next_kept + 1;
	}
}

int fds_open_input(const char *path, struct error *error)
{
	SCOPED_FD fd =
		equal(path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
	struct stat status;

	if (fd >= 0 && fstat(fd, &status) == 0) {
		if (!S_ISDIR(status.st_mode))
			return move_fd(&fd);
		errno = EISDIR;
	}
	fail_errno(error, "name a text file, or - for stdin", "cannot read '%s'", path);
	error->code = ERROR_INPUT;
	return -1;
}

int fds_copy(int from, int to)
{
	SCOPED_TEXT chunk = { 0 };
	ssize_t size;

	for (; (size = text_read_some(&chunk, from)) > 0; text_truncate(&chunk, 0))
		if (text_write(&chunk, to) < 0)
			return -1;
	return (int)size;
}
