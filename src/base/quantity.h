/* Sizes and times as people type and read them. */
#pragma once

#include "base/clock.h"
#include "base/error.h"

#define MILLION 1000000

/* Reads "2" or "0.25" as millionths, and moves the cursor past it. Further decimals are dropped. */
bool scan_millionths(const char **cursor, uint64_t *millionths);

/* 20G, 20GB, 20GiB and 20g are all GiB. A bare number is refused. */
int parse_size(const char *word, uint64_t *bytes, struct error *error);
/* 90s, 5m, 1h30m, 01:30:00 or 2-00:00:00. A bare number other than 0 is refused. */
int parse_duration(const char *word, nanos *duration, struct error *error);

/* Returned by value, so that format_size(n).text can stand in an argument list. */
struct label {
	char text[32];
};

struct label format_size(uint64_t bytes);
struct label format_duration(nanos duration);
