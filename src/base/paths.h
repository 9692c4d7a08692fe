/* Making folders. */
#pragma once

#include <sys/stat.h>

#include "base/util.h"

/* Creates the path's parent folders. Errors are ignored: they show when the caller uses the path. */
static inline void make_parents(char *path, mode_t mode)
{
	for (char *slash = path; *slash && (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		mkdir(path, mode);
		*slash = '/';
	}
}
