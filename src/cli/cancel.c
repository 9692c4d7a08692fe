/* allot cancel */
#include "job/submit/cancel.h"
#include "cli/commands.h"

/* A sweep's tasks end with it, and a library's lease has no job to end. */
static bool is_among_mine(const struct listed_job *job)
{
	return job_is_own(job) && !job_has_ended(&job->summary) &&
	       (!job->lease || (job->lease->has_keeper && !job->lease->sweep));
}

static int add_named(struct key_set *ids, const struct job_list *list, const char *word, struct error *error)
{
	const struct listed_job *job = job_list_find(list, word, error);
	SCOPED_TEXT title = { 0 };

	if (!job)
		return -1;
	if (job->lease || !job_has_ended(&job->summary) || job_is_lost_or_behind(&job->summary))
		return key_set_add(ids, job->summary.id) < 0 ? fail_memory(error) : 0;
	job_add_title(&title, &job->summary);
	return fail(error, ERROR_SYSTEM, NULL, "%s has ended already: %s", text_string(&title),
		    job_state_name(job->summary.state));
}

int command_cancel(const struct settings *settings)
{
	SCOPED_CONTEXT context = NO_CONTEXT;
	SCOPED_JOB_LIST list = NO_JOB_LIST;
	SCOPED_KEYS ids = { 0 };
	struct error error;
	int status = EXIT_SUCCESS;

	if (!settings->operands[0] == !settings->mine) {
		log_message("cancel needs either ids or names, which 'allot ps' shows, or --mine");
		return EXIT_USAGE;
	}
	if (open_job_list(&list, &context, settings, &error) < 0)
		return report_error(&error);
	FOR_EACH_JOB (job, &list)
		if (settings->mine && is_among_mine(job))
			key_set_add(&ids, job->summary.id);
	for (char **word = settings->operands; *word; word++)
		if (add_named(&ids, &list, *word, &error) < 0)
			status = report_error(&error);
	return jobs_cancel(&context, &list, &ids) > 0 ? EXIT_FAILURE : status;
}
