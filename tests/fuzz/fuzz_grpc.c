/*
 * What a peer of allot-kubelet's may send. The first byte chooses what the rest is: a server's bytes, a
 * client's, or the body of an otherwise proper call of one of the methods.
 */
#include <sys/socket.h>

#include "base/log.h"
#include "base/screen.h"
#include "fuzz.h"
#include "kubelet/rpc/client.h"
#include "kubelet/service.h"

#define METHOD_COUNT 4
#define LARGEST_INPUT (64 * KIB)

static void drop_remark(const char *line)
{
	(void)line;
}

static const struct resource *four_shared_cards(void)
{
	static struct config config = { .shares = 2, .driver_folder = "/driver" };
	static struct device_state state = { .config = &config };
	static struct resource resource = { .state = &state, .name = "nvidia.com/gpu" };
	static struct status_log log;
	struct machine machine;

	if (state.scan)
		return &resource;
	log_divert(drop_remark);
	REQUIRE(machine_open(&machine, "a100x4", &(struct error){ 0 }) == 0);
	device_state_update(&state,
			    &(struct monitor_update){ .scan = device_scan_run(&machine, &config, &log) }, 1);
	machine_close(&machine);
	REQUIRE(state.scan && state.scan->count == 4);
	return &resource;
}

static bool has_input(int fd)
{
	return recv(fd, &(char){ 0 }, 1, MSG_PEEK | MSG_DONTWAIT) > 0;
}

static void send_all(int fd, const char *bytes, size_t size)
{
	REQUIRE(send(fd, bytes, size, MSG_DONTWAIT) == (ssize_t)size);
}

static void play_server(const int ends[2], const char *bytes, size_t size)
{
	SCOPED(rpc_call_close) struct rpc_call call = NO_RPC_CALL;
	SCOPED_FD peer = ends[1];
	const Empty request = EMPTY__INIT;
	struct error error;

	REQUIRE(rpc_call_start(&call, ends[0], "/Any/Method", &request.base, &error) == 0);
	REQUIRE(rpc_call_advance(&call, &error) == RPC_PENDING);
	send_all(peer, bytes, size);
	shutdown(peer, SHUT_WR);
	if (rpc_call_finish(&call, &error) == RPC_FAILED)
		return;

	SCOPED_MESSAGE ListPodResourcesResponse *pods =
		message_unpack(&call.reply, &list_pod_resources_response__descriptor, &error);
	const struct device_scan *scan = four_shared_cards()->state->scan;

	pod_resources_find_conflict(pods, scan, scan->devices);
}

static void play_client(const int ends[2], const char *bytes, size_t size)
{
	struct rpc_server *server = rpc_server_new(ends[0], service_methods, four_shared_cards());
	SCOPED_FD peer = ends[1];

	send_all(peer, NGHTTP2_CLIENT_MAGIC, NGHTTP2_CLIENT_MAGIC_LEN);
	send_all(peer, bytes, size);
	while (http2_advance(&server->http2) && has_input(server->http2.fd))
		rpc_server_refresh(server, false);
	rpc_server_refresh(server, true);
	http2_advance(&server->http2);
	rpc_server_free(server);
}

/* Whatever the body, the call ends with a status, and a success has one whole message. */
static void call_with(const int ends[2], const struct rpc_method *method, const char *body, size_t size)
{
	struct rpc_server *server = rpc_server_new(ends[0], service_methods, four_shared_cards());
	SCOPED(rpc_call_close) struct rpc_call call = NO_RPC_CALL;
	const Empty request = EMPTY__INIT;
	struct error error;

	REQUIRE(rpc_call_start(&call, ends[1], method->path, &request.base, &error) == 0);
	text_truncate(&call.request.bytes, 0);
	text_append(&call.request.bytes, body, size);
	while (rpc_call_advance(&call, &error) == RPC_PENDING) {
		REQUIRE(http2_advance(&server->http2));
		rpc_server_refresh(server, true);
	}
	REQUIRE(call.status != UNKNOWN && call.status != RPC_INTERNAL);

	SCOPED_MESSAGE Empty *reply = message_unpack(&call.reply, &empty__descriptor, &error);

	REQUIRE((call.status == RPC_OK) == (reply != NULL));
	rpc_server_free(server);
}

void fuzz(const char *bytes, size_t size)
{
	unsigned part = (unsigned char)bytes[0] % (METHOD_COUNT + 2);
	int ends[2];

	if (size == 0 || size > LARGEST_INPUT)
		return;
	REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
	if (part < METHOD_COUNT)
		call_with(ends, &service_methods[part], bytes + 1, size - 1);
	else
		(part == METHOD_COUNT ? play_client : play_server)(ends, bytes + 1, size - 1);
}
