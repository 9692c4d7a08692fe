#include "job/code/copies.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/statvfs.h>

#include "base/log.h"
#include "base/names.h"
#include "base/quantity.h"

/* The job's devices idle meanwhile, so a data set is not copied. */
#define MOST_BYTES (32 * GIB)
#define MOST_ENTRIES 20000
/* Several jobs may start at once, and each needs room for its own results. */
#define PART_OF_FREE_SPACE 10

struct copier {
	struct copies *copies;
	char *root;
	char part[PATH_MAX];
	struct names pending; /* a queue, so that the limits fall on the deepest files */
	uint64_t bytes_left;
	size_t entries_left;
	bool has_warned;
};

static void copier_free(struct copier *copier)
{
	free(copier->root);
	names_free(&copier->pending);
}

/*
 * A job's own relative link, such as `latest`, stays what it is. Any other leads straight to its end, since a
 * chain of 40 links, through as many jobs, is refused.
 */
int link_to_result(const char *result, const char *path)
{
	char target[PATH_MAX] = "";

	if (readlink(result, target, sizeof target - 1) > 0 && target[0] != '/')
		return symlink(target, path);
	return symlink(realpath(result, target) ?: result, path);
}

static bool is_of_other_job(const struct copier *copier, const char *target)
{
	return strncmp(target, copier->root, basename(copier->root) - copier->root) == 0 &&
	       !after_prefix(target, copier->root);
}

static bool copy_contents(struct copier *copier, int to, int from, uint64_t size)
{
	ssize_t sent = 1;

	if (ioctl(to, FICLONE, from) == 0)
		return true;
	if (size > copier->bytes_left)
		return false;
	copier->bytes_left -= size;
	while (sent > 0)
		sent = sendfile(to, from, NULL, GIB);
	return sent == 0;
}

static bool copy_file(struct copier *copier, const char *path, const char *original, struct stat status)
{
	SCOPED_FD from = open(original, O_RDONLY | O_CLOEXEC);
	SCOPED_FD to = open(copier->part, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, status.st_mode & 0777);

	if (!copy_contents(copier, to, from, status.st_size) ||
	    futimens(to, (struct timespec[]){ status.st_atim, status.st_mtim }) < 0 ||
	    fstat(to, &status) < 0 || rename(copier->part, path) < 0) {
		unlink(copier->part);
		return false;
	}

	struct copy *copy = APPEND(copier->copies->items, copier->copies->count);

	if (copy)
		*copy = (struct copy){ strdup(path), strdup(original), status };
	return true;
}

/* Queues the entries of a folder. With an `original`, it first makes a link to each of them. */
static int queue_entries(struct copier *copier, const struct names *names, const char *path,
			 const char *original)
{
	for (size_t i = 0; i < names->count; i++) {
		SCOPED_TEXT here = { 0 };
		SCOPED_TEXT there = { 0 };

		text_printf(&here, "%s/%s", path, names->items[i]);
		text_printf(&there, "%s/%s", original ?: "", names->items[i]);
		if (here.failed || there.failed || (original && link_to_result(there.data, here.data) < 0) ||
		    names_add(&copier->pending, here.data, here.length) < 0)
			return -1;
	}
	return 0;
}

static int visit(struct copier *copier, const char *path)
{
	char original[PATH_MAX] = "";
	SCOPED_NAMES names = { 0 };
	struct stat status;

	if (readlink(path, original, sizeof original - 1) < 0)
		return names_list_all(&names, path, SIZE_MAX) < 0 ? 0
								  : queue_entries(copier, &names, path, NULL);
	if (!is_of_other_job(copier, original) || stat(original, &status) < 0 ||
	    (S_ISREG(status.st_mode) && copy_file(copier, path, original, status)))
		return 0;
	if (names_list_all(&names, original, copier->entries_left) == 0) {
		copier->entries_left -= names.count;
		return unlink(path) < 0 || mkdir(path, (status.st_mode & 0777) | 0700) < 0
			       ? -1
			       : queue_entries(copier, &names, path, original);
	}
	if (!copier->has_warned)
		log_message("some earlier results are too large to copy, so this job shares them, such as %s",
			    original);
	copier->has_warned = true;
	return 0;
}

int copies_make(struct copies *copies, const char *root)
{
	SCOPED(copier_free)
	struct copier copier = { copies, realpath(root, NULL), .entries_left = MOST_ENTRIES };
	struct statvfs disk;

	if (!copier.root || statvfs(root, &disk) < 0 || names_add(&copier.pending, root, SIZE_MAX) < 0)
		return -1;
	copier.bytes_left = MIN((uint64_t)disk.f_bavail * disk.f_frsize / PART_OF_FREE_SPACE, MOST_BYTES);
	snprintf(copier.part, sizeof copier.part, "%s/.allot-part", root);
	unlink(copier.part);
	for (size_t i = 0; i < copier.pending.count; i++)
		if (visit(&copier, copier.pending.items[i]) < 0)
			return -1;
	return 0;
}

static bool is_as_copied(const char *path, const struct copy *copy)
{
	struct stat now;

	return path && lstat(path, &now) == 0 && S_ISREG(now.st_mode) &&
	       now.st_size == copy->status.st_size && now.st_mtim.tv_sec == copy->status.st_mtim.tv_sec &&
	       now.st_mtim.tv_nsec == copy->status.st_mtim.tv_nsec;
}

/* The job may have put a link in the place of a folder, and then the path may lead to the original itself. */
static bool is_same_file(const struct copy *copy)
{
	struct stat now;

	return lstat(copy->path, &now) == 0 && now.st_dev == copy->status.st_dev &&
	       now.st_ino == copy->status.st_ino;
}

void copies_undo(struct copies *copies)
{
	for (size_t i = 0; i < copies->count; i++) {
		const struct copy *copy = &copies->items[i];

		if (is_as_copied(copy->path, copy) && is_as_copied(copy->original, copy) &&
		    is_same_file(copy) && unlink(copy->path) == 0)
			TEMP_FAILURE_RETRY(symlink(copy->original, copy->path));
	}
	copies_free(copies);
}

void copies_free(struct copies *copies)
{
	for (size_t i = 0; i < copies->count; i++) {
		free(copies->items[i].path);
		free(copies->items[i].original);
	}
	free(copies->items);
	*copies = (struct copies){ 0 };
}
