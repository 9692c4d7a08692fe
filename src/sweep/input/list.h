/* A list: one shell command to a line, with #allot lines between them. */
#pragma once

#include "sweep/input/source.h"

/* Makes a group from the words of an #allot line, which may be none. It returns NULL on failure. */
struct group_reader {
	struct task_group *(*read)(void *data, const struct text *words, struct error *error);
	void *data;
};

struct list_options {
	const char *path;           /* may be "-" */
	const char *copy_path;      /* to read the tasks from instead, while messages go by `path`; or NULL */
	struct group_reader reader; /* tasks before any #allot line are as after one with no words */
	bool no_check;
};

/* A file's bad lines are all logged before it fails. A pipe fails at its first. NULL on failure. */
struct source *list_open(const struct list_options *options, struct error *error);
