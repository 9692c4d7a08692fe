/* What the fuzz targets share. */
#pragma once

#include "lease/lease.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Each target has this. A NUL follows the bytes. */
void fuzz(const char *bytes, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
_Noreturn void fuzz_fail(const char *condition, const char *file, int line);

/* A folder of this process's own, which is removed at exit. */
const char *fuzz_folder(void);
/* Writes a file there, and returns its path, which lasts until the next call. */
const char *fuzz_file(const char *name, const void *bytes, size_t size);

/* Discovers the site's devices, shows them and hands each over, requiring what every inventory promises. */
void fuzz_context(struct context *context);
