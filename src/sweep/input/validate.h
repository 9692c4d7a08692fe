/*
 * Refuses lines that would not work in a sweep. People bring old scripts, in which one line prepares for the
 * next. In a sweep each line has its own shell and device, so such a line would silently do nothing, or
 * defeat the lease. Pure.
 */
#pragma once

#include "base/error.h"

int validate_line(const char *line, struct error *error);
/* For --setup, whose very purpose is to change the shell. */
int validate_setup(const char *commands, struct error *error);
/* For a command that is given as separate arguments. */
int validate_arguments(char *const *arguments, struct error *error);
