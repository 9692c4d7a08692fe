/*
 * The state folder. Everyone may write there, so nothing in it is trusted: no link is followed, and whatever
 * is not the kind of file it should be is removed, never written through.
 */
#pragma once

#include <sys/stat.h>

#include "base/error.h"

struct folder {
	const char *path;
	bool is_default;
	int fd;
};

/* ALLOT_STATE_DIR, else /run/allot, /run/lock/allot or /tmp/allot. Opens nothing. */
struct folder folder_choose(void);
/* For what outlasts a reboot: ALLOT_DATA_DIR, else ALLOT_STATE_DIR, /var/lib/allot or /var/tmp/allot. */
struct folder folder_choose_for_data(void);
/* Opens it afresh, making it if asked to. */
int folder_open(struct folder *folder, bool create, struct error *error);

/* Opens a regular file that every user may write, making it if need be. */
int folder_open_shared(const struct folder *folder, const char *name, struct stat *status,
		       struct error *error);
/* Opens a regular file for reading, or returns -1. */
int folder_open_existing(const struct folder *folder, const char *name, struct stat *status);
/* Opens a regular file of this user's that others may read. Fails with EEXIST if the name is taken. */
int folder_open_own(const struct folder *folder, const char *name, int flags, struct stat *status);

/* A FIFO through which a waiter is woken. It is a convenience: -1 only means that the waiter must poll. */
int folder_open_fifo(const struct folder *folder, const char *name);
void folder_wake_fifo(const struct folder *folder, const char *name);
