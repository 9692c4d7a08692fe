#include "kubelet/plugin.h"

#include <signal.h>
#include <sys/signalfd.h>

#include "kubelet/endpoint.h"

/* A check costs two stat calls for each resource. Unlike inotify, it works before the folder exists. */
#define CHECK_INTERVAL (250 * MILLISECOND)

enum {
	SIGNALS_FD,
	UPDATE_FD,
	FIRST_ENDPOINT_FD,
};

struct plugin {
	struct device_state state;
	struct endpoint *endpoints;
	size_t endpoint_count;
	int signals;
	int update_fd;
	nanos next_check;
	bool is_stopped;
};

static int watch_for_stop(void)
{
	sigset_t stops;

	signal(SIGPIPE, SIG_IGN);
	sigemptyset(&stops);
	sigaddset(&stops, SIGTERM);
	sigaddset(&stops, SIGINT);
	sigprocmask(SIG_BLOCK, &stops, NULL);
	return signalfd(-1, &stops, SFD_CLOEXEC);
}

static int provide_endpoint(struct plugin *plugin, const char *resource, struct error *error)
{
	struct endpoint **link = &plugin->endpoints;

	for (; *link; link = &(*link)->next)
		if (!(*link)->retired_at && equal((*link)->resource.name, resource))
			return 0;
	*link = endpoint_new(&plugin->state, resource, error);
	plugin->endpoint_count += *link != NULL;
	plugin->next_check = 0;
	return *link ? 0 : -1;
}

static int apply_update(struct plugin *plugin, struct error *error)
{
	const struct names *resources = &plugin->state.resources;
	struct monitor_update *update = monitor_receive(plugin->update_fd);

	if (!update)
		return fail_errno(error, NULL, "cannot hear of the devices");
	device_state_update(&plugin->state, update, clock_now());
	monitor_update_free(update);
	for (struct endpoint *endpoint = plugin->endpoints; endpoint; endpoint = endpoint->next)
		endpoint_refresh(endpoint);
	for (size_t i = 0; i < resources->count; i++)
		if (provide_endpoint(plugin, resources->items[i], error) < 0)
			return -1;
	return 0;
}

static void remove_endpoint(struct plugin *plugin, struct endpoint **link)
{
	struct endpoint *removed = *link;

	*link = removed->next;
	plugin->endpoint_count--;
	endpoint_free(removed);
}

static void check_endpoints(struct plugin *plugin)
{
	for (struct endpoint **link = &plugin->endpoints; *link;) {
		endpoint_check(*link);
		if (endpoint_is_over(*link))
			remove_endpoint(plugin, link);
		else
			link = &(*link)->next;
	}
	plugin->next_check = deadline_after(CHECK_INTERVAL);
}

static int poll_once(struct plugin *plugin, struct error *error)
{
	size_t count = FIRST_ENDPOINT_FD + plugin->endpoint_count * ENDPOINT_FDS;
	SCOPED_MEMORY struct pollfd *fds = calloc(count, sizeof *fds);
	struct pollfd *own;

	if (!fds)
		return fail_memory(error);
	fds[SIGNALS_FD] = (struct pollfd){ .fd = plugin->signals, .events = POLLIN };
	fds[UPDATE_FD] = (struct pollfd){ .fd = plugin->update_fd, .events = POLLIN };
	own = fds + FIRST_ENDPOINT_FD;
	for (struct endpoint *endpoint = plugin->endpoints; endpoint;
	     endpoint = endpoint->next, own += ENDPOINT_FDS)
		endpoint_poll_fds(endpoint, own);
	if (poll(fds, count, poll_timeout(plugin->next_check)) < 0 && errno != EINTR)
		return fail_errno(error, NULL, "cannot wait for the kubelet");
	own = fds + FIRST_ENDPOINT_FD;
	for (struct endpoint *endpoint = plugin->endpoints; endpoint;
	     endpoint = endpoint->next, own += ENDPOINT_FDS)
		endpoint_serve(endpoint, own);
	if (fds[UPDATE_FD].revents && apply_update(plugin, error) < 0)
		return -1;
	if (clock_now() >= plugin->next_check)
		check_endpoints(plugin);
	plugin->is_stopped = fds[SIGNALS_FD].revents;
	return 0;
}

int plugin_run(const struct machine *machine, const struct config *config, struct error *error)
{
	/* The monitor thread inherits the blocked signals. */
	struct plugin plugin = { .state.config = config, .signals = watch_for_stop() };

	if (plugin.signals < 0)
		return fail_errno(error, NULL, "cannot watch for signals");
	plugin.update_fd = monitor_start(machine, config, error);

	int result = MIN(plugin.update_fd, 0);

	while (result == 0 && !plugin.is_stopped)
		result = poll_once(&plugin, error);
	while (plugin.endpoints)
		remove_endpoint(&plugin, &plugin.endpoints);
	device_state_free(&plugin.state);
	return result;
}
