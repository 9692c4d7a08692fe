/* The keeper's wait for its lease. */
#include <malloc.h>
#include <poll.h>

#include "base/hash.h"
#include "base/log.h"
#include "job/keeper/keeper.h"
#include "lease/inside.h"
#include "shell/public.h"

/* Between tries in time of trouble. The pause grows, since thousands of jobs may be trying. */
#define SHORTEST_PAUSE (200 * MILLISECOND)
#define LONGEST_PAUSE (5 * SECOND)

/* What the user has been told of the wait, since each thing is said once. */
struct told {
	bool of_wait;
	bool of_obstacle;
};

static nanos give_up_at(const struct keeper *keeper)
{
	return keeper->spec->wait == FOREVER ? FOREVER : keeper->asked_at + keeper->spec->wait;
}

/* Signals that would end this process. They are held back while it sleeps, never while it asks a driver. */
static sigset_t interrupting_signals(void)
{
	static const int fatal[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };
	sigset_t blocked;
	sigset_t set;

	sigprocmask(SIG_BLOCK, NULL, &blocked);
	sigemptyset(&set);
	sigaddset(&set, SIGNAL_CANCEL);
	for (size_t i = 0; i < ARRAY_SIZE(fatal); i++)
		if (!sigismember(&blocked, fatal[i]) && !signal_is_ignored(fatal[i]))
			sigaddset(&set, fatal[i]);
	return set;
}

/* Returns ACQUIRED if the signal makes no difference. */
static enum acquired take_signal(struct keeper *keeper, int signals)
{
	if (!signals_read(signals, &keeper->signal))
		return ACQUIRED;
	if (keeper->signal.ssi_signo != SIGNAL_CANCEL)
		return ACQUIRE_SIGNALLED;
	if (!signal_cancels(&keeper->signal, keeper_job_id(keeper)))
		return keeper_take_change(keeper);
	keeper_note_cancel(keeper);
	return ACQUIRE_CANCELLED;
}

/* Returns ACQUIRED when it is time for another look. With no lease, that is at the deadline. */
static enum acquired sleep_until_due(struct keeper *keeper, nanos deadline)
{
	struct lease *lease = keeper->lease;
	sigset_t interrupting = interrupting_signals();
	SCOPED_FD signals = signalfd(-1, &interrupting, SFD_CLOEXEC | SFD_NONBLOCK);
	struct pollfd sources[] = { { .fd = signals, .events = POLLIN },
				    { .fd = keeper->client.socket, .events = POLLIN },
				    { .fd = lease ? lease_wake_fd(lease) : -1, .events = POLLIN } };
	enum acquired result = ACQUIRED;
	sigset_t before;

	sigprocmask(SIG_BLOCK, &interrupting, &before);
	do {
		poll(sources, ARRAY_SIZE(sources),
		     poll_timeout(MIN(deadline, lease ? lease_wake_at(lease) : FOREVER)));
		if (sources[1].revents)
			result = keeper_receive(keeper).kind == COMMAND_SIGNAL ? ACQUIRED : ACQUIRE_WITHDRAWN;
		else if (sources[0].revents)
			result = take_signal(keeper, signals);
	} while (result == ACQUIRED && keeper->changes.askers.count == 0 && !(lease && lease_is_due(lease)) &&
		 clock_now() < deadline);
	sigprocmask(SIG_SETMASK, &before, NULL);
	return result;
}

static bool is_interrupted(const void *data)
{
	const struct keeper *keeper = data;

	return clock_now() >= give_up_at(keeper) || signal_is_pending(SIGNAL_CANCEL) ||
	       poll(&(struct pollfd){ .fd = keeper->client.socket, .events = POLLIN }, 1, 0) > 0;
}

static int give_up(const struct lease *lease, struct error *error)
{
	SCOPED_TEXT wait = { 0 };

	lease_describe_wait(&wait, lease);
	return fail(error, ERROR_BUSY, NULL, "gave up waiting (--wait) for %s", text_string(&wait));
}

static void tell_of_wait(struct keeper *keeper, struct told *told)
{
	const char *obstacle = lease_obstacle(keeper->lease);
	SCOPED_TEXT wait = { 0 };

	if (!told->of_wait && (!obstacle || !keeper->client.launcher)) {
		told->of_wait = true;
		keeper->trouble = 0;
		lease_describe_wait(&wait, keeper->lease);
		keeper->client.tell(keeper, (struct event){ .kind = EVENT_WAITING }, text_string(&wait));
	}
	if (obstacle && !told->of_obstacle && (keeper->client.lease.flags & LEASE_IS_PATIENT))
		log_message("the request can no longer be met, and waits until it can: %s", obstacle);
	else if (obstacle && !told->of_obstacle)
		log_message("the request can no longer be met, and fails if that lasts for %s: %s",
			    format_duration(IMPOSSIBLE_PATIENCE).text, obstacle);
	told->of_obstacle = obstacle;
}

/* The same trouble is not told of again at each try. */
static void tell_of_trouble(struct keeper *keeper, const struct error *error)
{
	uint64_t hash = hash_string(0, error->cause);
	SCOPED_TEXT why = { 0 };

	if (keeper->trouble == hash)
		return;
	keeper->trouble = hash;
	error_format(&why, error);
	keeper->client.tell(keeper, (struct event){ .kind = EVENT_TROUBLE }, text_string(&why));
}

bool keeper_is_in_trouble(const struct keeper *keeper, const struct error *error)
{
	/* As with `--ids index` beside a card that has just failed, and may be back soon. */
	return error->code == ERROR_SYSTEM ||
	       (error->code == ERROR_IMPOSSIBLE && keeper->context->readings.changed_at != 0);
}

enum acquired keeper_wait_out(struct keeper *keeper, struct error *error)
{
	nanos pause = MIN(MAX((clock_now() - keeper->asked_at) / 8, SHORTEST_PAUSE), LONGEST_PAUSE);

	keeper_release(keeper);
	if (clock_now() >= give_up_at(keeper)) {
		error->code = ERROR_BUSY;
		return fail_within(error, "gave up waiting (--wait)");
	}
	keeper->client.lease.arrived_at = keeper->client.lease.arrived_at ?: keeper->asked_at;
	tell_of_trouble(keeper, error);
	return sleep_until_due(keeper, MIN(deadline_after(pause), give_up_at(keeper)));
}

static enum lease_progress look(struct keeper *keeper, struct error *error)
{
	const struct job_spec *spec = keeper->spec;
	struct lease_spec lease = keeper->client.lease;
	SCOPED_TEXT shown = { 0 };

	lease.command = public_command(&shown, spec->command, &spec->arguments, keeper->client.task);
	lease.name = spec->name;
	lease.task = keeper->client.task;
	lease.grace = keeper_grace(keeper);
	lease.is_interrupted = is_interrupted;
	lease.data = keeper;
	if (keeper->client.before_look)
		keeper->client.before_look(keeper);
	keeper->lease = keeper->lease ?: lease_new(keeper->context, &spec->request, lease, error);
	return keeper->lease ? lease_try(keeper->lease, error) : LEASE_FAILED;
}

static bool waits_out(const struct keeper *keeper, const struct error *error)
{
	return keeper->client.waits_out_trouble &&
	       ((keeper->client.lease.flags & LEASE_IS_PATIENT) || keeper_is_in_trouble(keeper, error));
}

enum acquired keeper_acquire(struct keeper *keeper, struct error *error)
{
	enum acquired result = ACQUIRED;
	struct told told = { 0 };

	keeper->asked_at = keeper->asked_at ?: clock_now();
	while (result == ACQUIRED) {
		enum lease_progress progress = look(keeper, error);
		bool too_late = clock_now() >= give_up_at(keeper);

		/* The queue now shows what they asked for. */
		askers_release(&keeper->changes.askers);
		if (progress == LEASE_GRANTED)
			return ACQUIRED;
		if (progress == LEASE_FAILED && waits_out(keeper, error)) {
			told.of_wait = false;
			result = keeper_wait_out(keeper, error);
			continue;
		}
		if (progress == LEASE_FAILED || (progress == LEASE_STALLED && too_late))
			return ACQUIRE_FAILED;
		if (too_late)
			return give_up(keeper->lease, error);
		if (keeper->client.task ? lease_obstacle(keeper->lease) != NULL
					: progress == LEASE_WAITING && keeper->client.records_result &&
						  lease_outer_has_ended(keeper->lease))
			return ACQUIRE_IMPOSSIBLE;
		if (progress == LEASE_STALLED)
			tell_of_trouble(keeper, error);
		else
			tell_of_wait(keeper, &told);
		context_forget_leases(keeper->context);
		/* A thousand may be waiting, each with the pages in which it last judged them all. */
		malloc_trim(0);
		result = sleep_until_due(keeper, give_up_at(keeper));
	}
	return result;
}
