#include "job/submit/list.h"

#include "base/log.h"
#include "base/spelling.h"
#include "base/user.h"
#include "job/submit/ended.h"

#define SHORTEST_PREFIX 4
#define MOST_CANDIDATES 6

/* The jobs as they are found, with repeats. */
struct finds {
	struct job_summary *summaries;
	size_t count;
};

/* Summaries are large, so their indices are sorted instead. */
struct place {
	uint64_t key;
	size_t index;
};

static int by_key(const void *left, const void *right)
{
	const struct place *a = left;
	const struct place *b = right;

	return COMPARE(a->key, b->key) ?: COMPARE(a->index, b->index);
}

static void find_ended(struct finds *finds, const struct job_folder *folder)
{
	SCOPED_TEXT lines = { 0 };
	struct job_summary job;

	ended_read(&lines, folder);
	for (char *rest = lines.data; rest;)
		if (job_summary_parse(&job, strsep(&rest, "\n")) && APPEND(finds->summaries, finds->count))
			finds->summaries[finds->count - 1] = job;
}

static void find_active(struct finds *finds, const struct job_folder *folder)
{
	SCOPED_NAMES names = { 0 };

	names_list(&names, folder->fd, "active");
	for (size_t i = 0; i < names.count; i++) {
		SCOPED_JOB_RECORD record = NO_JOB_RECORD;
		struct error error;

		if (job_record_open(&record, folder, scan_hex(names.items[i]), &error) < 0 && errno != ENOENT)
			log_error(&error);
		else if (record.fd >= 0 && APPEND(finds->summaries, finds->count))
			finds->summaries[finds->count - 1] = record.summary;
	}
}

/* For a lease that has no record, or none that this user can read. */
static struct job_summary summarise(const struct lease_status *lease)
{
	struct job_summary summary = { .id = lease->id,
				       .state = lease->is_held ? JOB_RUNNING : JOB_WAITING,
				       .status = NO_STATUS,
				       .flags = lease->is_sweep ? JOB_IS_SWEEP : 0,
				       .submitted = MAX(lease->since, 0) };

	COPY(summary.name, lease->name);
	COPY(summary.command, lease->command);
	return summary;
}

/*
 * A job may have been found several times, first as a lease.
 * The last summary that shows it as ended is kept, or else the last of all.
 */
static void merge(struct job_list *list, const struct finds *finds)
{
	SCOPED_MEMORY struct place *by_id = calloc(finds->count + 1, sizeof *by_id);
	SCOPED_MEMORY struct place *by_time = calloc(finds->count + 1, sizeof *by_time);
	SCOPED_MEMORY size_t *first_of = calloc(finds->count + 1, sizeof *first_of);

	list->jobs = calloc(finds->count + 1, sizeof *list->jobs);
	if (!finds->summaries || !by_id || !by_time || !first_of || !list->jobs)
		return;
	for (size_t i = 0; i < finds->count; i++)
		by_id[i] = (struct place){ finds->summaries[i].id, i };
	SORT(by_id, finds->count, by_key);
	for (size_t start = 0, end = 0; start < finds->count; start = end) {
		size_t best = by_id[start].index;

		for (; end < finds->count && by_id[end].key == by_id[start].key; end++)
			if (job_has_ended(&finds->summaries[by_id[end].index]) ||
			    !job_has_ended(&finds->summaries[best]))
				best = by_id[end].index;
		first_of[best] = by_id[start].index;
		by_time[list->count++] = (struct place){ finds->summaries[best].submitted, best };
	}
	SORT(by_time, list->count, by_key);
	for (size_t i = 0; i < list->count; i++) {
		size_t best = by_time[i].index;

		list->jobs[i] = (struct listed_job){ finds->summaries[best], best >= list->status.lease_count,
						     first_of[best] < list->status.lease_count
							     ? &list->status.leases[first_of[best]]
							     : NULL };
	}
}

void job_list_load(struct job_list *list, struct context *context, bool with_ended)
{
	struct finds finds = { 0 };

	job_folder_open(&list->folder, &context->machine, false, &(struct error){ 0 });
	list->status = machine_status_of(context);
	for (size_t i = 0; i < list->status.lease_count && APPEND(finds.summaries, finds.count); i++)
		finds.summaries[i] = summarise(&list->status.leases[i]);
	/* In this order, a job that ends meanwhile is found at least once. */
	find_active(&finds, &list->folder);
	if (with_ended)
		find_ended(&finds, &list->folder);
	merge(list, &finds);
	free(finds.summaries);
}

void job_list_free(struct job_list *list)
{
	job_folder_close(&list->folder);
	machine_status_free(&list->status);
	free(list->jobs);
}

bool job_is_own(const struct listed_job *job)
{
	return job->has_record || job->lease->user == user_id();
}

static void add_candidate(struct text *candidates, size_t *count, const struct job_summary *job)
{
	if (++*count > MOST_CANDIDATES)
		return;
	text_separate(candidates, ", ");
	text_printf(candidates, LEASE_ID " (%.30s, %s)", job->id, job_name_or_command(job),
		    job_state_name(job->state));
}

static void refuse_unknown(const struct job_list *list, const char *word, struct error *error)
{
	struct spelling spelling = { .word = word };
	SCOPED_TEXT newest = { 0 };
	size_t count = 0;

	for (size_t i = list->count; i-- > 0;) {
		const struct job_summary *job = &list->jobs[i].summary;

		if (job_is_own(&list->jobs[i]))
			add_candidate(&newest, &count, job);
		if (job_is_own(&list->jobs[i]) && job->name[0])
			spelling_offer(&spelling, job->name);
	}
	if (spelling_is_near(&spelling))
		fail(error, ERROR_SYSTEM, NULL, "no job has the id or name '%s'; did you mean '%s'?", word,
		     spelling.nearest);
	else
		fail(error, ERROR_SYSTEM, "'allot ps --all' shows them all",
		     "no job has the id or name '%s'%s%s", word, count > 0 ? "; your newest are " : "",
		     text_string(&newest));
}

const struct listed_job *job_list_find(const struct job_list *list, const char *word, struct error *error)
{
	const struct listed_job *named = NULL;
	const struct listed_job *started = NULL;
	SCOPED_TEXT candidates = { 0 };
	size_t count = 0;

	FOR_EACH_JOB (job, list) {
		struct label id = lease_id_label(job->summary.id);

		if (equal(id.text, word))
			return job;
		if (*word && after_prefix(id.text, word)) {
			started = job;
			add_candidate(&candidates, &count, &job->summary);
		}
		if (*word && equal(job->summary.name, word) && job_is_own(job))
			named = job;
	}
	if (named || (count == 1 && strlen(word) >= SHORTEST_PREFIX))
		return named ?: started;
	if (count > 0)
		fail(error, ERROR_SYSTEM, "give more of the id", "'%s' could mean %s%s", word,
		     text_string(&candidates), count > MOST_CANDIDATES ? " and others" : "");
	else
		refuse_unknown(list, word, error);
	return NULL;
}

const struct listed_job *job_list_find_recorded(const struct job_list *list, const char *word,
						struct error *error)
{
	const struct listed_job *job = job_list_find(list, word, error);

	if (!job || job->has_record)
		return job;
	if (job_is_own(job))
		fail(error, ERROR_SYSTEM, "only sweeps and jobs from 'allot submit' have one",
		     "there is no record of " LEASE_ID, job->summary.id);
	else
		fail(error, ERROR_SYSTEM, NULL, LEASE_ID " belongs to %s", job->summary.id,
		     user_name(job->lease->user).text);
	return NULL;
}
