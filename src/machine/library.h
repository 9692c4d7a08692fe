/* Calling into a vendor's library by name, in the helper. */
#pragma once

#include <dlfcn.h>

/*
 * Calls `name(...)`, whose parameter types are `signature`, and gives its status; or `missing` if there is no
 * such symbol.
 */
#define LIBRARY_CALL(library, missing, name, signature, ...)                                                 \
	({                                                                                                   \
		int(*entry_point_) signature =                                                               \
			dlsym(library, name); /* NOLINT(bugprone-macro-parentheses) */                       \
		entry_point_ ? entry_point_(__VA_ARGS__) : (missing);                                        \
	})
