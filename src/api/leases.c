#include <poll.h>

#include "api/api.h"
#include "job/spec.h"
#include "lease/lease.h"

/* How soon a thread that waits sees that another has released the lease. */
#define LONGEST_SLEEP (200 * MILLISECOND)
#define LONGEST_WAIT_MS (INT64_MAX / 2 / MILLISECOND)

enum stage {
	STAGE_ASKING,
	STAGE_HELD,
	STAGE_RELEASED,
};

struct lease_options {
	struct job_spec spec; /* first, so that the offsets in its table of options hold for these too */
	const char *machine;
	struct names copies; /* of the caller's strings, into which the above point */
};

struct allot_lease {
	allot_inventory *inventory; /* its own, so that no two leases share a ledger's descriptor */
	struct lease_options options;
	pid_t owner;

	struct turnstile turnstile;
	struct lease *lease;
	_Atomic enum stage stage; /* once it is held, nothing below changes again */
	struct label id;
	struct env_changes variables;
};

static int read_options(struct lease_options *options, const char *const *words, struct error *error)
{
	static const struct option own[] = {
		{ 0, "--machine", "NAME", IN_LIBRARY, read_text, offsetof(struct lease_options, machine),
		  NULL },
		{ 0 },
	};
	static const struct option_set set = { { job_options, own }, IN_LIBRARY, NULL };
	struct names *copies = &options->copies;

	options->spec = job_spec_default();
	options->spec.command = program_invocation_name;
	for (; words && *words; words++) {
		if (names_add(copies, *words, SIZE_MAX) < 0)
			return fail_memory(error);
		if (options_assign(&set, options, copies->items[copies->count - 1], error) < 0)
			return -1;
	}
	if (options->spec.request.is_auto)
		return fail(error, ERROR_INPUT, "give a size, or start the program with 'allot run -m auto'",
			    "gpu-mem=auto is only for jobs that allot starts");
	/* The library's callers know the options by other names than the command's users do. */
	if (job_spec_check_share(&options->spec, error) < 0)
		return fail(error, ERROR_INPUT, error->remedy,
			    "gpu-mem and a fraction for gpus both name a share");
	return 0;
}

static int prepare(allot_lease *lease, const char *const *words, struct error *error)
{
	struct job_spec *spec = &lease->options.spec;

	if (read_options(&lease->options, words, error) < 0)
		return -1;
	lease->inventory =
		api_open_inventory(lease->options.machine, spec->request.count > 1 ? WITH_LINKS : 0, error);
	if (!lease->inventory)
		return -1;

	struct context *context = &lease->inventory->context;

	if ((!lease->options.machine && context_check_simulation(context, error) < 0) ||
	    context_read_rules(context, error) < 0 || context_admit(context, &spec->request, error) < 0)
		return -1;
	context_close_state(context);
	lease->lease =
		lease_new(context, &spec->request, spec->command, LEASE_MAY_PASS | LEASE_NO_KEEPER, error);
	return lease->lease ? 0 : -1;
}

enum allot_code allot_lease_new(const char *const *options, allot_lease **lease)
{
	struct error error;

	if (!lease)
		return api_refuse_null(__func__);
	*lease = calloc(1, sizeof **lease);
	if (!*lease)
		return api_fail(ALLOT_E_SYSTEM, NULL, "out of memory");
	(*lease)->owner = getpid();
	turnstile_init(&(*lease)->turnstile);
	api_count_lease(1);
	if (prepare(*lease, options, &error) == 0)
		return ALLOT_OK;
	allot_lease_free(MOVE(*lease));
	return api_failure(&error);
}

static void let_go(allot_lease *lease)
{
	/* A release unlocks every copy, and a forked child's is not the one that counts. */
	if (lease->owner == getpid())
		lease_release(lease->lease);
	lease_close(lease->lease);
	if (lease->lease)
		context_close_state(&lease->inventory->context);
	if (lease->stage != STAGE_RELEASED)
		api_count_lease(-1);
	lease->stage = STAGE_RELEASED;
}

enum allot_code allot_lease_release(allot_lease *lease)
{
	if (!lease)
		return api_refuse_null(__func__);

	INSIDE(&lease->turnstile);
	let_go(lease);
	return ALLOT_OK;
}

void allot_lease_free(allot_lease *lease)
{
	if (!lease)
		return;
	let_go(lease);
	lease_free(lease->lease);
	job_spec_free(&lease->options.spec);
	env_free(&lease->variables);
	names_free(&lease->options.copies);
	allot_inventory_free(lease->inventory);
	free(lease);
}

static enum allot_code take_possession(allot_lease *lease)
{
	struct error error;

	/* The wait may have replaced the inventory. No handle has been given out before now. */
	if (api_make_handles(lease->inventory, &error) < 0 ||
	    lease_environment(lease->lease, lease->options.spec.ids, &lease->variables, &error) < 0) {
		let_go(lease);
		return api_failure(&error);
	}
	lease_assign_port(lease->lease, &lease->variables, false);
	lease->id = lease_id_label(lease_id(lease->lease));
	/* A program may hold thousands, so each keeps no more descriptors and memory than it must. */
	context_close_ledger(&lease->inventory->context);
	lease->stage = STAGE_HELD;
	return ALLOT_OK;
}

/* What a waiter sleeps on, copied out so that it sleeps outside the turnstile. */
struct nap {
	struct pollfd wake_fd;
	nanos until;
};

static enum allot_code look(allot_lease *lease, bool must, struct nap *nap)
{
	INSIDE(&lease->turnstile);
	SCOPED_TEXT wait = { 0 };
	struct error error;

	if (lease->stage == STAGE_RELEASED || lease->owner != getpid())
		return api_fail(ALLOT_E_INPUT, "make a new one", "the lease %s",
				lease->stage == STAGE_RELEASED ? "was released" : "is the parent process's");
	if (lease->stage == STAGE_HELD) {
		lease_refresh(lease->lease);
		context_close_ledger(&lease->inventory->context);
		return ALLOT_OK;
	}

	bool looks = lease_is_due(lease->lease) || must;
	enum lease_progress progress = looks ? lease_try(lease->lease, &error) : LEASE_WAITING;

	*nap = (struct nap){ { .fd = lease_wake_fd(lease->lease), .events = POLLIN },
			     lease_wake_at(lease->lease) };
	if (progress == LEASE_GRANTED)
		return take_possession(lease);
	if (progress == LEASE_FAILED)
		let_go(lease);
	if (progress != LEASE_WAITING)
		return api_failure(&error);
	if (must)
		lease_describe_wait(&wait, lease->lease);
	context_forget_leases(&lease->inventory->context);
	if (!must)
		return ALLOT_E_BUSY;
	return api_fail(ALLOT_E_BUSY, "wait longer", "still waiting for %s", text_string(&wait));
}

enum allot_code allot_lease_wait(allot_lease *lease, int64_t milliseconds)
{
	if (!lease)
		return api_refuse_null(__func__);
	if (milliseconds < ALLOT_FOREVER)
		return api_fail(ALLOT_E_INPUT, "give 0 or more, or ALLOT_FOREVER",
				"a wait cannot be negative");

	nanos deadline = milliseconds == ALLOT_FOREVER
				 ? FOREVER
				 : deadline_after(MIN(milliseconds, LONGEST_WAIT_MS) * MILLISECOND);

	for (;;) {
		bool is_last = clock_now() >= deadline;
		struct nap nap = { 0 };
		enum allot_code code = look(lease, is_last, &nap);

		if (code != ALLOT_E_BUSY || is_last)
			return code;

		nanos wake_at = MIN(MIN(nap.until, deadline), deadline_after(LONGEST_SLEEP));

		if (poll(&nap.wake_fd, 1, poll_timeout(wake_at)) < 0 && errno == EINTR)
			return api_fail(ALLOT_E_INTERRUPTED, "wait again, or release the lease",
					"a signal interrupted the wait");
	}
}

static bool is_held(const allot_lease *lease)
{
	return lease && lease->stage == STAGE_HELD;
}

const char *allot_lease_id(const allot_lease *lease)
{
	return is_held(lease) ? lease->id.text : NULL;
}

const allot_device *allot_lease_device(const allot_lease *lease, size_t position)
{
	if (!is_held(lease))
		return NULL;
	FOR_EACH_BIT (i, lease_devices(lease->lease))
		if (position-- == 0)
			return &lease->inventory->devices[i];
	return NULL;
}

const char *allot_lease_variable(const allot_lease *lease, size_t position)
{
	return is_held(lease) ? env_change_at(&lease->variables, position) : NULL;
}
