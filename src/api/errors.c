/* allot.h's errors, which belong to the calling thread. */
#include <stdio.h>

#include "api/api.h"

static _Thread_local struct error last;

const char *allot_version(void)
{
	return ALLOT_VERSION;
}

const char *allot_error_cause(void)
{
	return last.cause;
}

const char *allot_error_remedy(void)
{
	return last.remedy;
}

enum allot_code api_failure(const struct error *error)
{
	static const enum allot_code codes[] = {
		[ERROR_INPUT] = ALLOT_E_INPUT,
		[ERROR_IMPOSSIBLE] = ALLOT_E_IMPOSSIBLE,
		[ERROR_BUSY] = ALLOT_E_BUSY,
		[ERROR_SYSTEM] = ALLOT_E_SYSTEM,
	};

	last = *error;
	return codes[error->code];
}

enum allot_code api_fail(enum allot_code code, const char *remedy, const char *format, ...)
{
	va_list args;

	last.remedy = remedy;
	va_start(args, format);
	vsnprintf(last.cause, sizeof last.cause, format, args);
	va_end(args);
	return code;
}

enum allot_code api_refuse_null(const char *function)
{
	return api_fail(ALLOT_E_INPUT, "allot.h says which arguments may be NULL", "%s was given NULL",
			function);
}
