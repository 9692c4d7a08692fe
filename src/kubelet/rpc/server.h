/* The serving side of one gRPC connection. */
#pragma once

#include "kubelet/rpc/http2.h"
#include "kubelet/rpc/message.h"

struct rpc_method {
	const char *path;
	const ProtobufCMessageDescriptor *request;
	/* Packs the reply. On failure, the client gets the error's text, and a gRPC status for its code. */
	int (*answer)(const void *data, const void *request, struct text *reply, struct error *error);
	bool is_watched; /* the call stays open, and is answered again whenever the answer changes */
};

struct served_call;

struct rpc_server {
	struct http2 http2;
	const struct rpc_method *methods; /* ended by one with no path */
	const void *data;
	struct served_call *calls;
};

/* Takes ownership of the socket. Returns NULL if memory ran out. */
struct rpc_server *rpc_server_new(int fd, const struct rpc_method *methods, const void *data);
void rpc_server_free(struct rpc_server *server);

bool rpc_server_is_watched(const struct rpc_server *server);
/* Makes the watching calls send their answer again if it has changed. With `is_last`, they then end. */
void rpc_server_refresh(struct rpc_server *server, bool is_last);
