/* Finding where a command sets or removes a variable such as CUDA_VISIBLE_DEVICES, and so escapes its lease.
 */
#pragma once

#include "base/error.h"
#include "base/words.h"

/* The role of a command's next word, given the words before it. */
enum role {
	ROLE_ASSIGNMENT, /* it may be an assignment: at the start, and after env or export */
	ROLE_ARGUMENT,
	ROLE_REMOVAL, /* after unset or env -u */
	ROLE_SHELL_OPTION,
	ROLE_SCRIPT, /* after sh -c */
};

/* Takes a command's words one by one, with or without their quotes. */
int masks_validate_word(enum role *role, struct token word, struct error *error);
