/* A list: one shell command to a line, with #allot lines between them. */
#pragma once

#include "sweep/input/source.h"

/* Makes a group from the words of an #allot line, which may be none. It returns NULL on failure. */
struct group_reader {
	struct task_group *(*read)(void *data, const struct text *words, struct error *error);
	void *data;
};

/* `path` may be "-". Tasks before any #allot line are as after one with no words. NULL on failure. */
struct source *list_open(const char *path, struct group_reader reader, struct error *error);
/* Reads the tasks from a copy. Messages and the log folder still go by `path`. */
struct source *list_open_copy(const char *path, const char *copy_path, struct group_reader reader,
			      struct error *error);
