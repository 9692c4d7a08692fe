/* Changing a job that waits or runs, when `allot set` and its like ask for that. */
#include <inttypes.h>

#include "job/keeper/keeper.h"
#include "job/spec_changes.h"
#include "lease/config.h"
#include "shell/batch_script.h"
#include "shell/servers.h"
#include "shell/words.h"

/* `allot show` prints this. */
static void add_timeout(struct text *words, int64_t milliseconds)
{
	bool is_round = milliseconds % (MINUTE / MILLISECOND) == 0;

	text_printf(words, TIMEOUT_OPTION "%" PRId64 "%s%c",
		    milliseconds / (is_round ? MINUTE / MILLISECOND : 1), is_round ? "m" : "ms", '\0');
}

/* Copies the words, with "--timeout=+1h" replaced by what it comes to, since they may be applied again. */
static int resolve_words(struct text *out, const struct keeper *keeper, const struct text *words,
			 struct error *error)
{
	nanos timeout = keeper->in_charge ? job_time_limit(keeper->job)
					  : rules_timeout(&keeper->context->rules, &keeper->spec->request);

	FOR_EACH_WORD (word, words) {
		const char *added = after_prefix(word, TIMEOUT_OPTION "+");
		nanos more;

		if (keeper->in_charge && !after_prefix(word, TIMEOUT_OPTION) &&
		    !after_prefix(word, NAME_OPTION))
			return fail(error, ERROR_TOO_LATE, "only its --timeout and --name can be changed now",
				    "it has started");
		if (added && timeout == FOREVER)
			return fail(error, ERROR_INPUT, "to give it one, leave out the +",
				    "it has no time-out to add to");
		if (added && parse_duration(added, &more, error) < 0)
			return -1;
		if (added)
			add_timeout(out, timeout / MILLISECOND + more / MILLISECOND);
		else
			words_add(out, word);
	}
	return 0;
}

static bool holds_short_card(const struct keeper *keeper)
{
	struct bitset held = rules_short_devices(&keeper->context->rules, &keeper->context->inventory);

	bitset_intersect(&held, lease_devices(keeper->lease));
	return !bitset_is_empty(&held) && !context_is_inside_lease(keeper->context);
}

static int check_new_timeout(const struct keeper *keeper, const struct job_spec *spec, struct error *error)
{
	const struct rules *rules = &keeper->context->rules;
	nanos age = clock_now() - keeper->job->started_at;

	if (keeper->job->ending != ENDING_NONE)
		return fail(error, ERROR_TOO_LATE, NULL, "it is being ended");
	if (job_spec_check_rules(spec, rules, error) < 0)
		return -1;
	if (rules_timeout(rules, &spec->request) <= age)
		return fail(error, ERROR_INPUT,
			    "to add to its time, put a + first; to end it, use 'allot cancel'",
			    "a time-out counts from the start, and it has run for %s already",
			    format_duration(age).text);
	if (rules_keep_off_short(rules, &spec->request) && holds_short_card(keeper))
		return fail(error, ERROR_INPUT, "ask for no more than that",
			    "its card stays for jobs with a --timeout of at most %s, since %s has short-gpus "
			    "= %u",
			    format_duration(rules->short_time).text, rules->path, rules->short_gpus);
	return 0;
}

/* An index may mean another device by now, so the lists are read again only if one has changed. */
static bool needs_pinning(const struct request *request, const struct request *old)
{
	return request->devices != old->devices || request->unwanted != old->unwanted ||
	       request->profile != old->profile;
}

/* A command that fails a check with its old request too was let through by --no-check. */
static int check_command(const struct job_spec *spec, const struct request *old, struct error *error)
{
	SCOPED_MEMORY char **words = words_as_arguments(&spec->arguments);
	const char *path = words && *words ? batch_script_path(words) : NULL;
	struct batch_script script = batch_script_read(path);

	text_free(&script.array);
	if (!batch_script_lacks_gpus(&script, old) && batch_script_lacks_gpus(&script, &spec->request))
		return fail(error, ERROR_INPUT, "change those lines first, or submit it anew with --no-check",
			    "%s asks for %" PRIu64 " GPUs in its #SBATCH lines", path, script.gpus);
	if (servers_validate(spec->command, old, error) < 0)
		return 0;
	return servers_validate(spec->command, &spec->request, error);
}

static int check_new_request(const struct keeper *keeper, struct job_spec *spec, struct error *error)
{
	const struct request *old = &keeper->spec->request;
	struct request *request = &spec->request;
	struct context *context = keeper->context;

	if (request->is_auto && !old->is_auto)
		request->estimate = (struct estimate){ .kind = ESTIMATE_ALONE };
	if (job_spec_check_rules(spec, &context->rules, error) < 0 || check_command(spec, old, error) < 0 ||
	    context_read_leases(context, error) < 0 || context_refresh_if_older(context, SECOND, error) < 0 ||
	    (request->count > 1 && context_add_links(context, error) < 0))
		return -1;
	return needs_pinning(request, old)
		       ? context_admit(context, request, error)
		       : context_match(context, request, &(struct bitset){ 0 }, &(unsigned){ 0 }, error);
}

static bool has_option(const struct text *words, const char *option, bool is_wanted)
{
	FOR_EACH_WORD (word, words)
		if ((after_prefix(word, option) != NULL) == is_wanted)
			return true;
	return false;
}

/* A job can be renamed whatever has become of the rules and the machine. */
static int check(const struct keeper *keeper, struct job_spec *spec, const struct text *words,
		 struct error *error)
{
	if (!has_option(words, NAME_OPTION, false))
		return 0;
	return keeper->in_charge ? check_new_timeout(keeper, spec, error)
				 : check_new_request(keeper, spec, error);
}

static void apply(struct keeper *keeper, const struct job_spec *spec, const struct text *words)
{
	struct job *job = keeper->job;

	if (spec->wait != keeper->spec->wait && keeper->asked_at)
		keeper->asked_at = clock_now();
	*keeper->spec = *spec;
	if (keeper->in_charge && has_option(words, TIMEOUT_OPTION, true)) {
		job_limit_time(job, rules_timeout(&keeper->context->rules, &spec->request));
		lease_move_deadline(keeper->lease, job->timeout_at);
	}
	if (keeper->lease)
		lease_change(keeper->lease, spec->name, keeper_grace(keeper));
}

int keeper_set(struct keeper *keeper, const struct text *asked,
	       int (*store)(struct keeper *keeper, const struct text *words, struct error *error),
	       struct error *error)
{
	struct request *old = &keeper->spec->request;
	struct job_spec spec = *keeper->spec;
	SCOPED_TEXT words = { 0 };

	context_refresh_rules(keeper->context);
	if (resolve_words(&words, keeper, asked, error) < 0 || job_spec_change(&spec, &words, error) < 0)
		return -1;

	bool is_pinned_anew = needs_pinning(&spec.request, old);

	if (is_pinned_anew)
		spec.request.only = spec.request.excluded = (struct key_set){ 0 };

	int result = APPEND(keeper->changes.words.items, keeper->changes.words.count)
			     ? check(keeper, &spec, &words, error)
				       ?: store ? store(keeper, &words, error)
						: 0
			     : fail_memory(error);
	struct request *unused = result < 0 ? &spec.request : old;

	if (is_pinned_anew) {
		key_set_free(&unused->only);
		key_set_free(&unused->excluded);
	}
	if (result < 0)
		return -1;
	apply(keeper, &spec, &words);
	keeper->changes.words.items[keeper->changes.words.count - 1] = text_take(&words);
	return 0;
}

/* For a job that has no record. */
static int change_unrecorded(struct keeper *keeper, struct job_change *change, struct error *error)
{
	if (keeper->client.task && !keeper->in_charge)
		return fail(error, ERROR_INPUT, "change the sweep, or wait until the task runs",
			    "it is the request of sweep " LEASE_ID " for task %u", keeper->client.lease.sweep,
			    keeper->client.task);
	if (change->kind != JOB_CHANGE_SET)
		return fail(error, ERROR_INPUT, NULL, "only a sweep or a submitted job can be changed so");
	FOR_EACH_WORD (word, &change->words)
		if (!after_prefix(word, UNSET_OPTION) &&
		    !options_have(&(struct option_set){ { job_options }, .place = IN_RUN }, word))
			return fail(error, ERROR_INPUT, NULL, "%.*s applies only to a submitted job",
				    (int)strcspn(word, "="),
				    after_prefix(word, NOT_BEFORE_OPTION) ? "--from" : word);
	return keeper_set(keeper, &change->words, NULL, error);
}

uint32_t keeper_job_id(const struct keeper *keeper)
{
	return keeper->client.lease.id ?: keeper->lease ? lease_id(keeper->lease) : 0;
}

bool keeper_is_held(const struct keeper *keeper)
{
	return keeper->changes.is_paused || clock_calendar() < keeper->spec->not_before;
}

enum acquired keeper_take_change(struct keeper *keeper)
{
	SCOPED_JOB_CHANGE change = { 0 };
	int connection = job_change_receive(&change, &keeper->signal, keeper_job_id(keeper));
	bool withdraws = change.kind == JOB_CHANGE_WITHDRAW && !keeper->client.task;
	struct error error;
	int result;

	if (connection < 0)
		return ACQUIRED;
	if (withdraws)
		result = keeper->in_charge ? fail(&error, ERROR_TOO_LATE, NULL, "it has started") : 0;
	else
		result = (keeper->client.change ?: change_unrecorded)(keeper, &change, &error);
	job_change_answer(connection, &change, result < 0 ? &error : NULL, &keeper->changes.askers);
	context_forget_leases(keeper->context);
	if (withdraws && result == 0) {
		keeper->cancelled_by = keeper->signal.ssi_uid;
		return ACQUIRE_CANCELLED;
	}
	return keeper_is_held(keeper) ? ACQUIRE_WITHDRAWN : ACQUIRED;
}
