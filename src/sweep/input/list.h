/* A list: one shell command to a line, with #allot lines between them. */
#pragma once

#include "sweep/task.h"

/* Turns the words of an #allot line, which may be none, into terms. */
struct terms_reader {
	int (*read)(const void *origin, char **words, struct terms *terms, struct error *error);
	const void *origin;
};

/* `path` may be "-". Tasks before any #allot line have the terms of one with no words. NULL on failure. */
struct source *list_open(const char *path, struct terms_reader reader, struct error *error);
