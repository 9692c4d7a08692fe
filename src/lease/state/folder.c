#include "lease/state/folder.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/env.h"

#define FOLDER_MODE 01777
#define FILE_MODE 0666
#define OWN_FILE_MODE 0644
#define CAUTIOUSLY (O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)
#define REMEDY "make it writable for everyone who shares these GPUs (chmod 1777), or set ALLOT_STATE_DIR"

/* Between making a thing and opening it to all, its maker's umask keeps others out. So they try again. */
#define ATTEMPTS 40
#define PAUSE (5 * MILLISECOND)

struct folder folder_choose(void)
{
	struct folder folder = { .path = env_setting("ALLOT_STATE_DIR"), .fd = -1 };
	struct stat status;

	if (folder.path)
		return folder;
	folder.is_default = true;
	if (stat("/run/allot", &status) == 0 && S_ISDIR(status.st_mode))
		folder.path = "/run/allot";
	/* By the mode and not by access(2), so that root chooses as everyone else does. */
	else if (stat("/run/lock", &status) == 0 && (status.st_mode & S_IWOTH))
		folder.path = "/run/lock/allot";
	else
		folder.path = "/tmp/allot";
	return folder;
}

struct folder folder_choose_for_data(void)
{
	const char *path = env_setting("ALLOT_DATA_DIR") ?: env_setting("ALLOT_STATE_DIR");

	if (!path && access("/var/lib/allot/.", F_OK) == 0)
		path = "/var/lib/allot";
	return (struct folder){ .path = path ?: "/var/tmp/allot", .is_default = !path, .fd = -1 };
}

/* Anyone could have put a link there, unless a user or an administrator chose the place. */
static bool is_in_public(const struct folder *folder)
{
	return folder->is_default && !equal(folder->path, "/run/allot");
}

int folder_open(struct folder *folder, bool create, struct error *error)
{
	int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC | (is_in_public(folder) ? O_NOFOLLOW : 0);
	bool made = false;
	struct stat status;

	close_fd(&folder->fd);
	for (int attempt = 0; (folder->fd = open(folder->path, flags)) < 0; attempt++) {
		bool is_junk = (errno == ENOTDIR || errno == ELOOP) && is_in_public(folder);

		if (!create || attempt == ATTEMPTS || (errno != ENOENT && errno != EACCES && !is_junk) ||
		    (is_junk && unlink(folder->path) < 0))
			return fail_errno(error, REMEDY, "cannot open the state folder %s", folder->path);
		if (errno == EACCES)
			clock_sleep(PAUSE);
		else if (!(made = mkdir(folder->path, FOLDER_MODE) == 0) && errno != EEXIST)
			return fail_errno(error, "set ALLOT_STATE_DIR to a folder that can be made",
					  "cannot make the state folder %s", folder->path);
	}
	if (create && (made || is_in_public(folder)) && fstat(folder->fd, &status) == 0 &&
	    (status.st_mode & 07777) != FOLDER_MODE)
		fchmod(folder->fd, FOLDER_MODE);
	/* systemd's cleaner spares a folder that is under flock. */
	flock(folder->fd, LOCK_SH | LOCK_NB);
	return 0;
}

/* A second name may mean that the file is really somebody's own, linked in from elsewhere. */
static bool is_sound(const struct stat *status, mode_t type)
{
	return (status->st_mode & S_IFMT) == type && status->st_nlink == 1;
}

/* Looks before it opens, since opening a device node is already an act. Junk fails with EEXIST. */
static int open_sound(const struct folder *folder, const char *name, int flags, mode_t type,
		      struct stat *status)
{
	if (fstatat(folder->fd, name, status, AT_SYMLINK_NOFOLLOW) < 0)
		return -1;
	if (is_sound(status, type)) {
		SCOPED_FD fd = openat(folder->fd, name, flags | CAUTIOUSLY);

		if (fd < 0 || fstat(fd, status) < 0)
			return -1;
		if (is_sound(status, type))
			return move_fd(&fd);
	}
	errno = EEXIST;
	return -1;
}

static int remove_junk(const struct folder *folder, const char *name, const struct stat *status)
{
	char aside[NAME_MAX];

	if (!S_ISDIR(status->st_mode))
		return unlinkat(folder->fd, name, 0);
	snprintf(aside, sizeof aside, "%s.%lx.junk", name, (unsigned long)status->st_ino);
	return renameat(folder->fd, name, folder->fd, aside);
}

/* Never O_CREAT on what exists: fs.protected_regular refuses that for another user's file. */
static int open_or_make(const struct folder *folder, const char *name, mode_t type, struct stat *status)
{
	for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
		int fd = open_sound(folder, name, O_RDWR, type, status);
		int repaired = 0;

		if (fd >= 0) {
			if ((status->st_mode & FILE_MODE) != FILE_MODE)
				fchmod(fd, FILE_MODE);
			return fd;
		}
		if (errno == EEXIST)
			repaired = remove_junk(folder, name, status);
		else if (errno == ENOENT)
			repaired = mknodat(folder->fd, name, type | FILE_MODE, 0);
		else
			repaired = -1;
		if (repaired < 0 && errno == EACCES && type == S_IFREG && attempt + 1 < ATTEMPTS)
			clock_sleep(PAUSE);
		else if (repaired < 0 && errno != EEXIST && errno != ENOENT)
			return -1;
	}
	return -1;
}

int folder_open_shared(const struct folder *folder, const char *name, struct stat *status,
		       struct error *error)
{
	int fd = open_or_make(folder, name, S_IFREG, status);

	if (fd < 0)
		return fail_errno(error, "have its owner remove it or open it to all, or set ALLOT_STATE_DIR",
				  "cannot use the lease state %s/%s", folder->path, name);
	return fd;
}

int folder_open_existing(const struct folder *folder, const char *name, struct stat *status)
{
	return open_sound(folder, name, O_RDONLY, S_IFREG, status);
}

int folder_open_own(const struct folder *folder, const char *name, int flags, struct stat *status)
{
	SCOPED_FD fd = open_sound(folder, name, flags, S_IFREG, status);

	if (fd < 0 && errno == ENOENT &&
	    (mknodat(folder->fd, name, S_IFREG | OWN_FILE_MODE, 0) == 0 || errno == EEXIST))
		fd = open_sound(folder, name, flags, S_IFREG, status);
	if (fd >= 0 && status->st_uid != geteuid()) {
		errno = EEXIST;
		return -1;
	}
	if (fd >= 0 && (status->st_mode & 0777) != OWN_FILE_MODE)
		fchmod(fd, OWN_FILE_MODE);
	return move_fd(&fd);
}

/* Both ends open it for reading and writing, so that there is neither an end of file nor a SIGPIPE. */
int folder_open_fifo(const struct folder *folder, const char *name)
{
	return open_or_make(folder, name, S_IFIFO, &(struct stat){ 0 });
}

void folder_wake_fifo(const struct folder *folder, const char *name)
{
	SCOPED_FD fifo = open_sound(folder, name, O_RDWR, S_IFIFO, &(struct stat){ 0 });

	if (fifo >= 0)
		TEMP_FAILURE_RETRY(write(fifo, "", 1));
}
