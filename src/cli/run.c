/* allot run */
#include "job/run.h"

#include <sys/wait.h>

#include "base/escape.h"
#include "base/quantity.h"
#include "capability/capabilities.h"
#include "cli/commands.h"
#include "job/acquire.h"
#include "job/escapes.h"
#include "lease/private.h"

static int refuse(struct context *context, const struct error *error, const char *command_line)
{
	SCOPED_TEXT example = { 0 };

	text_printf(&example, "run --machine a100x4 -- %.200s", command_line);
	explain_refusal(context, error, text_string(&example));
	return error->code == ERROR_BUSY ? EXIT_GAVE_UP : EXIT_LAUNCH_FAILED;
}

static int start_and_wait(const struct settings *settings, const struct inheritance *inheritance,
			  struct lease *lease, struct job *job, struct error *error)
{
	SCOPED(env_free) struct env_changes changes = { 0 };
	struct bitset cpus = settings->bind == BIND_NEAR ? cpus_near(lease) : (struct bitset){ 0 };

	if (lease_environment(lease, settings->ids, &changes, error) < 0)
		return -1;
	lease_assign_port(lease, &changes, false);
	if (settings->bind == BIND_NEAR && lease->record.count > 0 && bitset_is_empty(&cpus))
		log_message("none of this process's CPUs is near the job's GPUs, so it keeps them all");

	SCOPED_MEMORY char **environment = env_apply(&changes, environ);
	struct run run = {
		.command = { .arguments = settings->operands,
			     .environment = environment,
			     .inheritance = inheritance,
			     .cpus = bitset_is_empty(&cpus) ? NULL : &cpus,
			     .output_fd = -1 },
		.lease = lease,
		.timeout = settings->timeout,
		.grace = settings->grace,
	};

	return environment ? run_job(&run, job, error) : fail_memory(error);
}

static int end_like(const struct job *job, const struct settings *settings)
{
	if (job->exec_error) {
		SCOPED_TEXT why = { 0 };

		exec_describe_failure(&why, job->exec_error, settings->operands[0]);
		log_line(text_string(&why));
	}
	if (job->ending == ENDING_TIMEOUT) {
		log_message("the job was ended after %s (--timeout)",
			    format_duration(settings->timeout).text);
		return EXIT_TIMED_OUT;
	}
	if (job->ending == ENDING_CANCEL)
		log_message("the job was cancelled");
	if (WIFSIGNALED(job->status))
		die_by_signal(WTERMSIG(job->status));
	return WEXITSTATUS(job->status);
}

int command_run(const struct settings *settings)
{
	SCOPED(request_free) struct request request = settings->request;
	struct inheritance inheritance = signals_take_over();
	SCOPED_TEXT command_line = { 0 };
	SCOPED_CONTEXT context = NO_CONTEXT;
	struct error error;
	struct job job = { 0 };

	if (!settings->operands[0]) {
		log_message("run needs a command, as in: allot run -g 2 -- python train.py");
		return EXIT_LAUNCH_FAILED;
	}
	escape_command(&command_line, settings->operands);

	const char *name = text_string(&command_line);
	SCOPED_LEASE lease = NULL;

	if (discover_context_for_launch(&context, settings, request.count > 1 ? WITH_LINKS : 0, &error) < 0 ||
	    context_admit(&context, &request, &error) < 0 ||
	    !(lease = lease_new(&context, &request, name, LEASE_MAY_PASS, &error)))
		return refuse(&context, &error, name);
	if (escape_warning(name))
		log_line(escape_warning(name));

	struct acquisition acquisition = { .deadline = deadline_after(settings->wait), .peer = -1 };
	enum acquired acquired = acquire(lease, &acquisition, &error);

	if (acquired == ACQUIRED && start_and_wait(settings, &inheritance, lease, &job, &error) == 0)
		return end_like(&job, settings);
	lease_release(lease);
	if (acquired == ACQUIRE_CANCELLED)
		log_message("the request was cancelled");
	if (acquired == ACQUIRE_CANCELLED || acquired == ACQUIRE_SIGNALLED)
		die_by_signal(acquired == ACQUIRE_CANCELLED ? SIGTERM : acquisition.signal);
	return refuse(&context, &error, name);
}
