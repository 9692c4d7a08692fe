/* From a lease and a command to a running process. */
#include <fcntl.h>
#include <stdio.h>

#include "base/affinity.h"
#include "job/job.h"
#include "lease/private.h"

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
/* Clear of the low numbers that scripts redirect at will. */
#define LOWEST_LEASE_FD 50

struct bitset cpus_near(const struct lease *lease)
{
	struct bitset inherited = affinity_of(0);
	struct bitset near = { 0 };

	FOR_EACH_BIT (i, &lease->devices)
		bitset_unite(&near, &lease->context->inventory.devices[i].cpus);
	bitset_intersect(&near, &inherited);
	return near;
}

/* The job's own copy keeps the lease alive if both its launcher and its keeper are killed. */
static void pass_on(int fd)
{
	if (fcntl(fd, F_DUPFD, LOWEST_LEASE_FD) < 0)
		fcntl(fd, F_SETFD, 0);
}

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

/* Runs between vfork and exec, on the parent's memory. That is safe because no signal handler exists. */
__attribute__((noinline)) static _Noreturn void become(struct job *job, const struct command *command,
						       const struct lease *lease)
{
	job->pid = getpid();
	for (size_t i = 0; i < lease->lock_count; i++)
		pass_on(lease->lock_fds[i]);
	if (command->own_group)
		setpgid(0, 0);
	if (command->output_fd >= 0) {
		dup2(command->output_fd, STDOUT_FILENO);
		dup2(command->output_fd, STDERR_FILENO);
	}
	if (command->cpus)
		affinity_set(command->cpus);
	if (command->inheritance->ignores_children)
		signal(SIGCHLD, SIG_IGN);
	sigprocmask(SIG_SETMASK, &command->inheritance->mask, NULL);
	job->exec_error = exec_command(command->arguments, command->environment);
	_exit(exec_exit_status(job->exec_error));
}

int job_start(struct job *job, const struct command *command, const struct lease *lease, struct error *error)
{
	/* posix_spawn can neither bind CPUs nor leave a signal ignored, and resets all 64 one by one. */
	pid_t pid = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */

	if (pid == 0)
		become(job, command, lease); /* NOLINT(clang-analyzer-unix.Vfork) */
	if (pid < 0)
		return fail_errno(error, "end some processes, or raise the limit (ulimit -u)",
				  "cannot start a process");
	return 0;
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
