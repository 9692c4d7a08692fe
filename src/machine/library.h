/* Calling into a vendor's library by name, in the helper. */
#pragma once

#include <dlfcn.h>

/* The status of `name(...)`, whose parameters are `signature`; or `missing` if there is no such symbol. */
#define LIBRARY_CALL(library, missing, name, signature, ...)                                                 \
	({                                                                                                   \
		int(*entry_point_) signature =                                                               \
			dlsym(library, name); /* NOLINT(bugprone-macro-parentheses) */                       \
		entry_point_ ? entry_point_(__VA_ARGS__) : (missing);                                        \
	})
