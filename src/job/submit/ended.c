#include "job/submit/ended.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/lock.h"

#define NAME "ended"
#define NEW_NAME "ended.new"
#define LARGEST_FILE (256 * MIB)
#define SHORTEST_LINE 64
/* Pruning rewrites the file, so it waits until there are this many too many. */
#define SLACK 100

void ended_read(struct text *lines, const struct job_folder *folder)
{
	text_read_file(lines, folder->fd, NAME, LARGEST_FILE);
	/* A power cut can leave zeros in place of the last lines. */
	for (char *zero = lines->data;
	     zero && (zero = memchr(zero, '\0', lines->data + lines->length - zero));)
		*zero = '\n';
}

void ended_remove_files(const struct job_folder *folder, uint32_t id)
{
	static const char *const suffixes[] = { ".log", ".list", ".job" };

	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++)
		unlinkat(folder->fd, job_file(id, suffixes[i]).text, 0);
}

static size_t count_lines(const char *lines)
{
	size_t count = 0;

	for (; (lines = strchr(lines, '\n')); lines++)
		count++;
	return count;
}

static void prune(const struct job_folder *folder)
{
	SCOPED_TEXT lines = { 0 };

	ended_read(&lines, folder);

	size_t count = count_lines(text_string(&lines));
	char *rest = lines.data;

	if (count <= MOST_ENDED_JOBS + SLACK)
		return;
	for (struct job_summary job; count > MOST_ENDED_JOBS; count--)
		if (job_summary_parse(&job, strsep(&rest, "\n")) &&
		    !strstr(rest, job_file(job.id, "\t").text))
			ended_remove_files(folder, job.id);

	SCOPED_FD fd = openat(folder->fd, NEW_NAME, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	if (fd < 0 || text_write(&(struct text){ .data = rest, .length = strlen(rest) }, fd) < 0 ||
	    fsync(fd) < 0 || renameat(folder->fd, NEW_NAME, folder->fd, NAME) < 0)
		unlinkat(folder->fd, NEW_NAME, 0);
}

/* Another process may have replaced the file while this one waited for the lock. */
static int open_locked(const struct job_folder *folder, struct stat *status)
{
	for (;;) {
		SCOPED_FD fd = openat(folder->fd, NAME, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0600);

		if (fd < 0 ||
		    lock_call(fd, F_OFD_SETLKW, &(struct flock){ 0 }, F_WRLCK, (struct span){ 0, 0 }) < 0 ||
		    fstat(fd, status) < 0)
			return -1;
		if (status->st_nlink > 0)
			return move_fd(&fd);
	}
}

bool ended_append(const struct job_folder *folder, const struct job_summary *job)
{
	SCOPED_TEXT line = { 0 };
	struct stat status;
	SCOPED_FD fd = open_locked(folder, &status);
	char last = '\n';

	if (fd < 0)
		return false;
	if (status.st_size > 0 && pread(fd, &last, 1, status.st_size - 1) == 1 && last != '\n')
		text_add_char(&line, '\n');
	job_summary_format(&line, job);
	if (text_write(&line, fd) < 0)
		return false;
	if (status.st_size > (off_t)MOST_ENDED_JOBS * SHORTEST_LINE)
		prune(folder);
	return true;
}
