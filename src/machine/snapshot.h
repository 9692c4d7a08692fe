/*
 * A recording as a file, version 1. It is ASCII text, so that its owner can read it before passing it on:
 *
 *   allot-snapshot 1
 *   KIND "NAME" ERRNO "VALUE"      one line for each fact
 *   end CHECKSUM                   or "end -" in a file that was edited on purpose
 */
#pragma once

#include "base/error.h"
#include "machine/recording.h"

#define LARGEST_SNAPSHOT (64 * MIB)

void snapshot_write(struct text *out, const struct recording *recording);
/* Both seal the recording. The caller frees it, even after a failure. `bytes` must be followed by a NUL. */
int snapshot_parse(struct recording *recording, const char *bytes, size_t length, struct error *error);
int snapshot_load(struct recording *recording, const char *path, struct error *error);
