#include "job/submit/cancel.h"

#include "base/log.h"
#include "job/submit/await.h"
#include "lease/cancel.h"

#define REQUEST_PERIOD SECOND
#define PATIENCE (DEFAULT_GRACE + 5 * SECOND)

/* False if its keeper cannot be reached by way of its record. */
static bool ask_keeper(const struct job_record *record)
{
	return job_keeper_is_there(record) && signal_cancel(record->summary.keeper, record->summary.id);
}

static void ask(const struct context *context, const struct job_folder *folder, const struct listed_job *job)
{
	SCOPED_JOB_RECORD record = NO_JOB_RECORD;

	if (!job->has_record || job_record_open(&record, folder, job->summary.id, &(struct error){ 0 }) < 0 ||
	    !ask_keeper(&record))
		lease_ask_to_end(context, job->summary.id);
}

/* A job whose keeper was killed is reached through its lease. */
static int await_end(struct context *context, const struct job_folder *folder, const struct listed_job *job,
		     struct error *error)
{
	SCOPED_JOB_RECORD record = NO_JOB_RECORD;
	nanos deadline = deadline_after(PATIENCE);
	uint32_t id = job->summary.id;
	bool has_record = job->has_record && job_record_open(&record, folder, id, error) == 0;

	while (has_record && !job_has_ended(&record.summary) && ask_keeper(&record)) {
		if (clock_now() >= deadline)
			return fail(error, ERROR_SYSTEM, "it is released once they are gone",
				    "job " LEASE_ID
				    " was told to end, but some of its processes are still there",
				    id);
		job_sleep_on(&record, -1, deadline_after(REQUEST_PERIOD));
		has_record = job_record_reread(&record, error) == 0;
	}
	if (has_record && job_has_ended(&record.summary) && record.summary.state != JOB_LOST)
		return 0;
	if (context_read_leases(context, error) < 0 || lease_cancel(context, id, error) < 0)
		return -1;
	if (has_record && !job->lease && job_record_reread(&record, error) == 0 &&
	    !job_has_ended(&record.summary))
		return fail(error, ERROR_SYSTEM, "cancel it from where it was started, a container perhaps",
			    "the processes of job " LEASE_ID " cannot be seen from here", id);
	return 0;
}

/* A job that only waits, or a sweep, would start something on the devices that the others free. */
static bool goes_first(const struct listed_job *job)
{
	return job->summary.state == JOB_WAITING || (job->summary.flags & JOB_IS_SWEEP);
}

size_t jobs_cancel(struct context *context, const struct job_list *list, const struct key_set *ids)
{
	size_t failures = 0;
	struct error error;

	for (int first = true; first >= false; first--) {
		/* The newest first, so that each is cancelled before it could be skipped. */
		for (size_t i = list->count; i-- > 0;)
			if (goes_first(&list->jobs[i]) == first && key_set_has(ids, list->jobs[i].summary.id))
				ask(context, &list->folder, &list->jobs[i]);
		FOR_EACH_JOB (job, list) {
			if (goes_first(job) == first && key_set_has(ids, job->summary.id) &&
			    await_end(context, &list->folder, job, &error) < 0) {
				log_error(&error);
				failures++;
			}
		}
	}
	return failures;
}
