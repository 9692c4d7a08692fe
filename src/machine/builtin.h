/*
 * Machines to try allot on. They are made up, in the shape of real ones, and go through ordinary discovery.
 */
#pragma once

#include "base/error.h"
#include "machine/recording.h"

int builtin_record(struct recording *recording, const char *name, struct error *error);
