#include "job/acquire.h"

#include <poll.h>

#include "base/log.h"
#include "base/screen.h"
#include "job/signals.h"
#include "lease/cancel.h"
#include "lease/lease.h"
#include "lease/private.h"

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

/* Returns ACQUIRED when it is time for another look. */
static enum acquired sleep_until_due(struct lease *lease, struct acquisition *acquisition)
{
	sigset_t interrupting = interrupting_signals();
	SCOPED_FD signals = signalfd(-1, &interrupting, SFD_CLOEXEC | SFD_NONBLOCK);
	struct pollfd sources[] = { { .fd = signals, .events = POLLIN },
				    { .fd = acquisition->peer, .events = POLLIN },
				    { .fd = lease->wake_fd, .events = POLLIN } };
	nanos deadline = MIN(acquisition->deadline, acquisition->log_at);
	enum acquired result = ACQUIRED;
	struct signalfd_siginfo signal;
	sigset_t before;

	sigprocmask(SIG_BLOCK, &interrupting, &before);
	do {
		poll(sources, ARRAY_SIZE(sources), poll_timeout(MIN(deadline, lease_wake_at(lease))));
		if (sources[1].revents) {
			result = ACQUIRE_PEER;
		} else if (sources[0].revents && signals_read(signals, &signal)) {
			acquisition->signal = (int)signal.ssi_signo;
			if (signal.ssi_signo != SIGNAL_CANCEL)
				result = ACQUIRE_SIGNALLED;
			else if (signal_cancels(&signal, lease->record.id))
				result = ACQUIRE_CANCELLED;
		}
	} while (result == ACQUIRED && !lease_is_due(lease) && clock_now() < deadline);
	sigprocmask(SIG_SETMASK, &before, NULL);
	return result;
}

static int give_up(const struct lease *lease, struct error *error)
{
	SCOPED_TEXT wait = { 0 };

	lease_describe_wait(&wait, lease);
	return fail(error, ERROR_BUSY, NULL, "gave up waiting (--wait) for %s", text_string(&wait));
}

enum acquired acquire(struct lease *lease, struct acquisition *acquisition, struct error *error)
{
	enum acquired result = ACQUIRED;

	for (bool named_updater = false, had_obstacle = false; result == ACQUIRED;
	     result = sleep_until_due(lease, acquisition)) {
		enum lease_progress progress = lease_try(lease, error);
		bool too_late = clock_now() >= acquisition->deadline;

		if (progress == LEASE_GRANTED)
			return ACQUIRED;
		if (progress == LEASE_FAILED || (progress == LEASE_STALLED && too_late))
			return ACQUIRE_FAILED;
		if (too_late)
			return give_up(lease, error);
		if (lease_obstacle(lease) && !had_obstacle)
			log_message("the request can no longer be met, and fails if that lasts for %s: %s",
				    format_duration(IMPOSSIBLE_PATIENCE).text, lease_obstacle(lease));
		had_obstacle = lease_obstacle(lease);
		if (progress == LEASE_STALLED && !named_updater) {
			named_updater = true;
			log_message("waiting: %s; %s", error->cause, error->remedy);
		} else if (progress == LEASE_WAITING && clock_now() >= acquisition->log_at) {
			SCOPED_TEXT wait = { 0 };

			lease_describe_wait(&wait, lease);
			log_message("waiting for %s", text_string(&wait));
			acquisition->log_at = FOREVER;
		}
		context_forget_leases(lease->context);
	}
	return result;
}
