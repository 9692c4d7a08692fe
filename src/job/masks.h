/*
 * Finds where a command sets or removes a variable such as CUDA_VISIBLE_DEVICES, and so overrides its lease.
 */
#pragma once

#include "base/error.h"

/* These fail on the first such place. */
int masks_validate_line(const char *line, struct error *error);
int masks_validate_arguments(char *const *arguments, struct error *error);
