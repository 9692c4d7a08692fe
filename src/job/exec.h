/* Replacing this process with a command, and failing as a shell would. */
#pragma once

#include "base/text.h"

/* Returns only if the command cannot be run, with the errno that a shell would give. */
int exec_command(char *const *arguments, char *const *environment);
int exec_exit_status(int failure);
void exec_describe_failure(struct text *out, int failure, const char *program);
