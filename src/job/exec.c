#include "job/exec.h"

#include <limits.h>
#include <stdio.h>

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

/* execvp blames permission when a folder of PATH is closed, as after su. A shell says "not found". */
static bool is_on_path(const char *program)
{
	const char *folder = strchr(program, '/') ? NULL : getenv("PATH");

	if (!folder)
		return true;
	do {
		int length = (int)strcspn(folder, ":");
		char path[PATH_MAX];

		snprintf(path, sizeof path, "%.*s%s%s", length, folder, length ? "/" : "", program);
		if (access(path, F_OK) == 0)
			return true;
		folder += length;
	} while (*folder++);
	return false;
}

int exec_command(char *const *arguments, char *const *environment)
{
	execvpe(arguments[0], arguments, environment);

	int failure = errno;

	return failure == EACCES && !is_on_path(arguments[0]) ? ENOENT : failure;
}

int exec_exit_status(int failure)
{
	return failure == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

void exec_describe_failure(struct text *out, int failure, const char *program)
{
	if (failure != ENOENT)
		text_printf(out, "cannot run '%s': %s", program, strerror(failure));
	else if (strchr(program, '/') && access(program, F_OK) == 0)
		text_printf(out, "cannot run '%s': the interpreter on its first line was not found", program);
	else if (strchr(program, ' '))
		text_printf(out, "'%s': command not found; give its words apart, or put sh -c before it",
			    program);
	else if (strchr(program, '='))
		text_printf(out, "'%s': command not found; to set a variable, put env before it", program);
	else
		text_printf(out, "'%s': command not found", program);
}
