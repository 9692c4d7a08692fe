#include "kubelet/scout.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/wait.h>

#include "base/hash.h"
#include "base/process.h"
#include "kubelet/rpc/message.h"
#include "machine/helper.h"
#include "vendor/vendors.h"

#define ROUND SECOND
/* With no sign of a change, discovery gets a hundredth of the time, within these bounds. */
#define REST_FACTOR 100
#define SHORTEST_REST (2 * SECOND)
#define LONGEST_REST MINUTE
#define TENANTS_EVERY (5 * SECOND)
#define MOST_STUCK_HELPERS 4

static struct scout {
	const struct machine *machine;
	const struct config *config;
	int mailbox;
	struct residents listeners;
	struct notices notices;
	nanos retry_after; /* while a driver is silent */

	nanos next_tenants;
	struct notices tenant_notices;

	/* From the latest census. */
	nanos next_census;
	uint64_t ids_digest;
	struct names nodes;
	bool is_offered[VENDOR_COUNT];

	uint64_t signs; /* a digest of what is cheap to look at */
} the_scout;

/* Returns whether there are other devices than before. */
static bool remember(struct scout *scout, const struct census *census)
{
	uint64_t before = scout->ids_digest;

	scout->ids_digest = 0;
	names_free(&scout->nodes);
	FOR_EACH_WARE (ware, census) {
		scout->ids_digest = hash_string(scout->ids_digest, ware->device.id);
		scout->is_offered[vendor_number(ware->device.vendor)] = true;
		names_unite(&scout->nodes, &ware->nodes);
	}
	return scout->ids_digest != before;
}

static void take_census(struct scout *scout, struct news *news)
{
	nanos start = clock_now();

	news->census = census_take(scout->machine, scout->config, &scout->notices);
	scout->next_census =
		deadline_after(MIN(MAX(REST_FACTOR * (clock_now() - start), SHORTEST_REST), LONGEST_REST));
	notices_turn(&scout->notices);
}

static void ask_for_tenants(struct scout *scout, struct news *news)
{
	struct error error;

	news->tenants = tenants_ask(scout->config->kubelet_folder, &error);
	scout->next_tenants = news->tenants ? deadline_after(TENANTS_EVERY) : 0;
	if (!news->tenants) {
		fail_within(&error, "the kubelet does not tell which pods have devices");
		notice_error(&scout->tenant_notices, &error);
	}
	notices_turn(&scout->tenant_notices);
}

/* Returns whether every driver answered. */
static bool listen_to_drivers(struct scout *scout, struct news *news)
{
	struct machine machine = *scout->machine;
	bool all_answered = true;

	machine.residents = &scout->listeners;
	FOR_EACH_VENDOR (v)
		if (scout->is_offered[v] && vendors[v]->watch &&
		    vendors[v]->watch(&machine, &news->health[v], &news->silence[v]) < 0)
			all_answered = false;
	if (!all_answered)
		residents_dismiss(&scout->listeners);
	return all_answered;
}

static bool signs_have_changed(struct scout *scout, const struct news *news)
{
	uint64_t before = scout->signs;

	scout->signs = 0;
	FOR_EACH_VENDOR (v)
		scout->signs = hash_mix(scout->signs, news->health[v].digest);
	for (size_t i = 0; i < scout->nodes.count; i++)
		scout->signs = hash_mix(scout->signs,
					1 + machine_read_access(scout->machine, scout->nodes.items[i]));
	return scout->signs != before;
}

static void reap_abandoned_helpers(void)
{
	while (waitpid(-1, NULL, WNOHANG) > 0)
		continue;
}

/* A helper that is stuck in a driver survives SIGKILL, and each new one would join it. */
static bool has_many_stuck_helpers(void)
{
	SCOPED_PROCESSES helpers = processes_descendants(getpid());

	return helpers.count >= MOST_STUCK_HELPERS;
}

/* Returns when the next round is due. */
static nanos do_round(struct scout *scout, struct news *news)
{
	bool is_due = clock_now() >= scout->next_census;

	if (is_due)
		take_census(scout, news);
	if (is_due || clock_now() >= scout->next_tenants)
		ask_for_tenants(scout, news);

	bool has_other_devices = news->census && remember(scout, news->census);
	bool was_listening = scout->listeners.count > 0;
	bool all_answered = listen_to_drivers(scout, news);

	/* A library knows the cards that there were when it started. The old listener has been heard out. */
	if (has_other_devices && was_listening && all_answered) {
		residents_dismiss(&scout->listeners);
		all_answered = listen_to_drivers(scout, news);
	}
	scout->retry_after = all_answered ? 0 : MIN(MAX(2 * scout->retry_after, ROUND), LONGEST_REST);
	if (signs_have_changed(scout, news))
		return scout->next_census = deadline_after(is_due ? ROUND : 0);
	return deadline_after(MAX(scout->retry_after, ROUND));
}

static void *keep_scouting(void *argument)
{
	struct scout *scout = argument;

	for (;;) {
		nanos start = clock_now();
		struct news *news = calloc(1, sizeof *news);
		nanos next_round = news ? do_round(scout, news) : deadline_after(ROUND);

		if (news && write(scout->mailbox, &news, sizeof(void *)) < 0)
			return NULL;

		bool may_have_hung = clock_now() - start >= scout->machine->driver_timeout;

		do {
			clock_sleep(MAX(next_round - clock_now(), 0));
			reap_abandoned_helpers();
			next_round = deadline_after(ROUND);
		} while (may_have_hung && has_many_stuck_helpers());
	}
}

int scout_start(const struct machine *machine, const struct config *config, struct error *error)
{
	pthread_t thread;
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return fail_errno(error, NULL, "cannot make a pipe");
	the_scout = (struct scout){ .machine = machine, .config = config, .mailbox = ends[1] };
	errno = pthread_create(&thread, NULL, keep_scouting, &the_scout);
	return errno ? fail_errno(error, NULL, "cannot start a thread") : ends[0];
}

struct news *scout_receive(int fd)
{
	struct news *news;

	return read(fd, &news, sizeof(void *)) > 0 ? news : NULL;
}

void news_free(struct news *news)
{
	census_free(news->census);
	message_free(&news->tenants);
	FOR_EACH_VENDOR (v)
		device_health_free(&news->health[v]);
	free(news);
}
