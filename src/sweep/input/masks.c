#include "sweep/input/masks.h"

#include <stdio.h>

#include "vendor/vendors.h"

#define REMEDY "remove it, since allot sets it; to choose devices, use --device or -g, also on an #allot line"
#define BREAKS " \t\n;&|('\""

static int refuse_assignment(const char *start, size_t length, struct error *error)
{
	if (!vendors_is_mask_assignment(start))
		return 0;
	/* A value that is built from the lease's own variables is assumed to be deliberate. */
	for (const char *at = start; (at = memchr(at, '$', start + length - at)); at++)
		if (memmem(at, start + length - at, "ALLOT_", 6) ||
		    memmem(at, start + length - at, "_VISIBLE_", 9))
			return 0;
	return fail(error, ERROR_INPUT, REMEDY,
		    "'%.*s' would put the command on a device that it has not leased", (int)MIN(length, 80),
		    start);
}

static int refuse_removal(struct token name, struct error *error)
{
	char assignment[64];

	snprintf(assignment, sizeof assignment, "%.*s=", (int)name.length, name.start);
	if (!vendors_is_mask_assignment(assignment))
		return 0;
	return fail(error, ERROR_INPUT, "leave it as allot sets it; for every device, use -g all",
		    "without %.*s the command would use devices that it has not leased", (int)name.length,
		    name.start);
}

static int refuse_in_script(struct token script, struct error *error)
{
	const char *end = script.start + script.length;

	for (const char *at = script.start; at < end; at += strcspn(at, BREAKS) + 1)
		if (refuse_assignment(at, MIN(strcspn(at, " \t\n;"), (size_t)(end - at)), error) < 0)
			return -1;
	return 0;
}

static struct token without_folder(struct token word)
{
	const char *slash = memrchr(word.start, '/', word.length);
	const char *name = slash ? slash + 1 : word.start;

	return (struct token){ TOKEN_WORD, name, word.start + word.length - name, '\0' };
}

static enum role role_after(enum role role, struct token word)
{
	bool is_option = word.start[0] == '-';

	if (role == ROLE_REMOVAL || (role == ROLE_ASSIGNMENT && token_is(word, " unset -u --unset ")))
		return ROLE_REMOVAL;
	if (role == ROLE_ASSIGNMENT && (is_option || memchr(word.start, '=', word.length)))
		return ROLE_ASSIGNMENT;
	if (role == ROLE_SHELL_OPTION && is_option)
		return word.start[word.length - 1] == 'c' ? ROLE_SCRIPT : ROLE_SHELL_OPTION;
	if (is_option)
		return ROLE_ARGUMENT;

	struct token name = without_folder(word);

	if (token_is(name, " env export declare nohup exec sudo "))
		return ROLE_ASSIGNMENT;
	return token_is(name, " sh bash dash zsh ") ? ROLE_SHELL_OPTION : ROLE_ARGUMENT;
}

int masks_validate_word(enum role *role, struct token word, struct error *error)
{
	size_t quote = word.start[0] == '"' || word.start[0] == '\'';

	if ((*role == ROLE_REMOVAL && refuse_removal(word, error) < 0) ||
	    (*role == ROLE_SCRIPT && refuse_in_script(word, error) < 0) ||
	    ((*role == ROLE_ASSIGNMENT || *role == ROLE_REMOVAL) &&
	     refuse_assignment(word.start + quote, word.length - quote, error) < 0))
		return -1;
	*role = role_after(*role, word);
	return 0;
}
