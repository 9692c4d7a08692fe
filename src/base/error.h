/* An error has a code for programs, and a cause and a remedy for people. Raising one allocates nothing. */
#pragma once

#include "base/text.h"

enum error_code {
	ERROR_INPUT = 1,  /* what the user typed or wrote */
	ERROR_IMPOSSIBLE, /* a request that this machine can never meet */
	ERROR_BUSY,       /* waiting longer could have helped */
	ERROR_SYSTEM,
};

struct error {
	enum error_code code;
	char cause[768];
	const char *remedy; /* a string literal; NULL if the cause includes the remedy */
};

/* All return -1, so that a failure is one statement. */
PRINTF_LIKE(4)
int fail(struct error *error, enum error_code code, const char *remedy, const char *format, ...);
/* Appends the text of errno to the cause. */
PRINTF_LIKE(3) int fail_errno(struct error *error, const char *remedy, const char *format, ...);
int fail_memory(struct error *error);
/* Prefixes the cause with the formatted text and ": ", as an error is passed up to the caller. */
PRINTF_LIKE(2) int fail_within(struct error *error, const char *format, ...);
/* The cause and the remedy, as one sentence. */
void error_format(struct text *out, const struct error *error);
