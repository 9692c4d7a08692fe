/* Descriptors that a process is given: an input that the user names, and those that it inherits. */
#pragma once

#include "base/error.h"

/* Opens a file to read, or stdin for "-". */
int fds_open_input(const char *path, struct error *error);

/* Points stdin, stdout and stderr at /dev/null, so that this process keeps no reader of a pipe waiting. */
void fds_drop_stdio(void);
/* Closes every descriptor above stderr, but for those listed. */
void fds_close_others(const int *kept, size_t count);
/* Copies up to the end of the input. */
int fds_copy(int from, int to);
