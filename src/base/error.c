#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

static void add_to_cause(struct error *error, const char *more)
{
	size_t used = strlen(error->cause);

	copy_string(error->cause + used, sizeof error->cause - used, ": ");
	used = strlen(error->cause);
	copy_string(error->cause + used, sizeof error->cause - used, more);
}

int fail(struct error *error, enum error_code code, const char *remedy, const char *format, ...)
{
	va_list args;

	error->code = code;
	error->remedy = remedy;
	va_start(args, format);
	vsnprintf(error->cause, sizeof error->cause, format, args);
	va_end(args);
	return -1;
}

int fail_errno(struct error *error, const char *remedy, const char *format, ...)
{
	char buffer[128];
	const char *reason = strerror_r(errno, buffer, sizeof buffer);
	va_list args;

	error->code = ERROR_SYSTEM;
	error->remedy = remedy;
	va_start(args, format);
	vsnprintf(error->cause, sizeof error->cause, format, args);
	va_end(args);
	add_to_cause(error, reason);
	return -1;
}

int fail_memory(struct error *error)
{
	return fail(error, ERROR_SYSTEM, "free some, or raise the limit (ulimit -v)", "out of memory");
}

int fail_within(struct error *error, const char *format, ...)
{
	struct error inner = *error;
	va_list args;

	va_start(args, format);
	vsnprintf(error->cause, sizeof error->cause, format, args);
	va_end(args);
	add_to_cause(error, inner.cause);
	return -1;
}

void error_format(struct text *out, const struct error *error)
{
	text_printf(out, "%s%s%s", error->cause, error->remedy ? "; " : "", error->remedy ?: "");
}
