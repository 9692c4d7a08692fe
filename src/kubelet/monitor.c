#include "kubelet/monitor.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/wait.h>

#include "base/hash.h"
#include "base/process.h"
#include "kubelet/rpc/message.h"
#include "machine/helper.h"
#include "vendor/vendors.h"

#define POLL_INTERVAL SECOND
/* While nothing seems to change, scans take a hundredth of the time, with an interval within these bounds. */
#define SCAN_INTERVAL_FACTOR 100
#define SHORTEST_SCAN_INTERVAL (2 * SECOND)
#define LONGEST_SCAN_INTERVAL MINUTE
#define POD_RESOURCES_INTERVAL (5 * SECOND)
#define MOST_STUCK_HELPERS 4

static struct monitor {
	const struct machine *machine;
	const struct config *config;
	int update_fd;
	struct persistent_helpers listeners;
	struct status_log log;
	nanos retry_after; /* the delay between tries while a driver does not answer */

	nanos next_pod_listing;
	struct status_log pod_log;

	/* From the latest scan. */
	nanos next_scan;
	uint64_t ids_digest;
	struct names nodes;
	bool is_offered[VENDOR_COUNT];

	uint64_t change_digest; /* of the state that is cheap to read; a change triggers a scan */
} the_monitor;

/* Records the scan's devices and nodes. Returns whether the devices differ from the previous scan's. */
static bool remember(struct monitor *monitor, const struct device_scan *scan)
{
	uint64_t before = monitor->ids_digest;

	monitor->ids_digest = 0;
	names_free(&monitor->nodes);
	FOR_EACH_PLUGIN_DEVICE (plugin_device, scan) {
		monitor->ids_digest = hash_string(monitor->ids_digest, plugin_device->device.id);
		monitor->is_offered[vendor_number(plugin_device->device.vendor)] = true;
		names_unite(&monitor->nodes, &plugin_device->nodes);
	}
	return monitor->ids_digest != before;
}

static void rescan(struct monitor *monitor, struct monitor_update *update)
{
	nanos start = clock_now();

	update->scan = device_scan_run(monitor->machine, monitor->config, &monitor->log);
	monitor->next_scan =
		deadline_after(MIN(MAX(SCAN_INTERVAL_FACTOR * (clock_now() - start), SHORTEST_SCAN_INTERVAL),
				   LONGEST_SCAN_INTERVAL));
	status_log_end_round(&monitor->log);
}

static void list_pod_resources(struct monitor *monitor, struct monitor_update *update)
{
	struct error error;

	update->pods = pod_resources_list(monitor->config->kubelet_folder, &error);
	monitor->next_pod_listing = update->pods ? deadline_after(POD_RESOURCES_INTERVAL) : 0;
	if (!update->pods) {
		fail_within(&error, "the kubelet does not tell which pods have devices");
		status_log_error(&monitor->pod_log, &error);
	}
	status_log_end_round(&monitor->pod_log);
}

/* Returns whether every driver answered. */
static bool read_health(struct monitor *monitor, struct monitor_update *update)
{
	struct machine machine = *monitor->machine;
	bool all_answered = true;

	machine.persistent_helpers = &monitor->listeners;
	FOR_EACH_VENDOR (v)
		if (monitor->is_offered[v] && vendors[v]->watch &&
		    vendors[v]->watch(&machine, &update->health[v], &update->health_errors[v]) < 0)
			all_answered = false;
	if (!all_answered)
		persistent_helpers_stop(&monitor->listeners);
	return all_answered;
}

static bool digest_has_changed(struct monitor *monitor, const struct monitor_update *update)
{
	uint64_t before = monitor->change_digest;

	monitor->change_digest = 0;
	FOR_EACH_VENDOR (v)
		monitor->change_digest = hash_mix(monitor->change_digest, update->health[v].digest);
	for (size_t i = 0; i < monitor->nodes.count; i++)
		monitor->change_digest =
			hash_mix(monitor->change_digest,
				 1 + machine_read_access(monitor->machine, monitor->nodes.items[i]));
	return monitor->change_digest != before;
}

static void reap_abandoned_helpers(void)
{
	while (waitpid(-1, NULL, WNOHANG) > 0)
		continue;
}

/* A helper that is stuck in a driver survives SIGKILL, and each new helper would get stuck too. */
static bool has_many_stuck_helpers(void)
{
	SCOPED_PROCESSES helpers = processes_descendants(getpid(), 0);

	return helpers.count >= MOST_STUCK_HELPERS;
}

/* Returns when the next round is due. */
static nanos do_round(struct monitor *monitor, struct monitor_update *update)
{
	bool is_due = clock_now() >= monitor->next_scan;

	if (is_due)
		rescan(monitor, update);
	if (is_due || clock_now() >= monitor->next_pod_listing)
		list_pod_resources(monitor, update);

	bool has_other_devices = update->scan && remember(monitor, update->scan);
	bool was_listening = monitor->listeners.count > 0;
	bool all_answered = read_health(monitor, update);

	/*
	 * A vendor library knows only the cards that existed when it started, so the helpers are restarted.
	 * The old helpers' events have just been read, and are not lost.
	 */
	if (has_other_devices && was_listening && all_answered) {
		persistent_helpers_stop(&monitor->listeners);
		all_answered = read_health(monitor, update);
	}
	monitor->retry_after =
		all_answered ? 0 : MIN(MAX(2 * monitor->retry_after, POLL_INTERVAL), LONGEST_SCAN_INTERVAL);
	if (digest_has_changed(monitor, update))
		return monitor->next_scan = deadline_after(is_due ? POLL_INTERVAL : 0);
	return deadline_after(MAX(monitor->retry_after, POLL_INTERVAL));
}

static void *run_monitor(void *argument)
{
	struct monitor *monitor = argument;

	for (;;) {
		nanos start = clock_now();
		struct monitor_update *update = calloc(1, sizeof *update);
		nanos next_round = update ? do_round(monitor, update) : deadline_after(POLL_INTERVAL);

		if (update && write(monitor->update_fd, &update, sizeof(void *)) < 0)
			return NULL;

		bool may_have_hung = clock_now() - start >= monitor->machine->driver_timeout;

		do {
			clock_sleep(MAX(next_round - clock_now(), 0));
			reap_abandoned_helpers();
			next_round = deadline_after(POLL_INTERVAL);
		} while (may_have_hung && has_many_stuck_helpers());
	}
}

int monitor_start(const struct machine *machine, const struct config *config, struct error *error)
{
	pthread_t thread;
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return fail_errno(error, NULL, "cannot make a pipe");
	the_monitor = (struct monitor){ .machine = machine, .config = config, .update_fd = ends[1] };
	errno = pthread_create(&thread, NULL, run_monitor, &the_monitor);
	return errno ? fail_errno(error, NULL, "cannot start a thread") : ends[0];
}

struct monitor_update *monitor_receive(int fd)
{
	struct monitor_update *update;

	return read(fd, &update, sizeof(void *)) > 0 ? update : NULL;
}

void monitor_update_free(struct monitor_update *update)
{
	device_scan_free(update->scan);
	message_free(&update->pods);
	FOR_EACH_VENDOR (v)
		device_health_free(&update->health[v]);
	free(update);
}
