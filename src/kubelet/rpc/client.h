/* One gRPC call, on a connection of its own. It never blocks, so the caller can serve meanwhile. */
#pragma once

#include "base/clock.h"
#include "kubelet/rpc/http2.h"
#include "kubelet/rpc/message.h"

/* The struct must not be moved until it is closed, since nghttp2 keeps a pointer to it. */
struct rpc_call {
	struct http2 http2;
	nanos deadline;
	struct outbox request;
	struct text reply; /* with gRPC's framing */
	uint64_t status;
	struct error error;
	bool is_over;
};

#define NO_RPC_CALL ((struct rpc_call){ .http2.fd = -1 })

enum rpc_progress {
	RPC_FAILED = -1,
	RPC_SUCCEEDED,
	RPC_PENDING,
};

/* Takes ownership of the socket. */
int rpc_call_start(struct rpc_call *call, int fd, const char *path, const ProtobufCMessage *request,
		   struct error *error);
/* Call this when the call's socket is ready, or its deadline has passed. */
enum rpc_progress rpc_call_advance(struct rpc_call *call, struct error *error);
/* Blocks until the call is over. */
enum rpc_progress rpc_call_finish(struct rpc_call *call, struct error *error);
void rpc_call_close(struct rpc_call *call);

static inline bool rpc_call_is_open(const struct rpc_call *call)
{
	return call->http2.fd >= 0;
}
