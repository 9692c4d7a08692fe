#include "kubelet/rpc/server.h"

#include <stdio.h>

#include "base/hash.h"

#define NO_REPLY_YET 0

struct served_call {
	struct served_call *next;
	int32_t stream;
	const struct rpc_method *method;
	bool is_grpc;
	bool is_answered; /* whatever else the caller sends is dropped */
	struct text framed;
	void *request;

	/* A watcher who reads slowly gets only the latest answer, so nothing piles up. */
	struct outbox reply;
	uint64_t reply_digest;
	bool is_stale;
	bool is_ending;
};

static struct served_call *call_of(nghttp2_session *session, int32_t stream)
{
	return nghttp2_session_get_stream_user_data(session, stream);
}

static void call_free(struct served_call *call)
{
	message_free(&call->request);
	text_free(&call->framed);
	text_free(&call->reply.bytes);
	free(call);
}

static void percent_encode(struct text *out, const char *words)
{
	for (const unsigned char *byte = (const unsigned char *)words; *byte; byte++)
		text_printf(out, *byte < ' ' || *byte > '~' || *byte == '%' ? "%%%02X" : "%c", *byte);
}

static int refuse(nghttp2_session *session, struct served_call *call, enum rpc_status status,
		  const struct error *error)
{
	SCOPED_TEXT sentence = { 0 };
	SCOPED_TEXT words = { 0 };
	char number[16];

	snprintf(number, sizeof number, "%d", status);
	error_format(&sentence, error);
	percent_encode(&words, text_string(&sentence));

	const nghttp2_nv headers[] = {
		http2_header(":status", call->is_grpc ? "200" : "415"),
		http2_header("content-type", GRPC_CONTENT_TYPE),
		http2_header("grpc-status", number),
		http2_header("grpc-message", text_string(&words)),
	};

	call->is_answered = true;
	text_free(&call->framed);
	return nghttp2_submit_response(session, call->stream, headers, ARRAY_SIZE(headers), NULL);
}

/* Fills the empty outbox, unless the answer is the one that was last sent. */
static int renew_reply(const struct rpc_server *server, struct served_call *call, struct error *error)
{
	SCOPED_TEXT packed = { 0 };

	call->is_stale = false;
	if (call->method->answer(server->data, call->request, &packed, error) < 0)
		return -1;

	uint64_t digest = hash_bytes(0, text_string(&packed), packed.length) | 1;

	if (digest == call->reply_digest)
		return 0;
	call->reply_digest = digest;
	text_free(&call->reply.bytes);
	call->reply.sent = 0;
	message_frame(&call->reply.bytes, &packed);
	return call->reply.bytes.failed ? fail_memory(error) : 0;
}

static ssize_t read_reply(nghttp2_session *session, int32_t stream, uint8_t *buffer, size_t size,
			  uint32_t *flags, nghttp2_data_source *source, void *server)
{
	const nghttp2_nv trailer = http2_header("grpc-status", "0");
	struct served_call *call = source->ptr;

	if (outbox_is_empty(&call->reply) && call->is_stale &&
	    renew_reply(server, call, &(struct error){ 0 }) < 0)
		return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;

	size_t length = outbox_take(&call->reply, buffer, size);

	if (!outbox_is_empty(&call->reply) || call->is_stale || !call->is_ending)
		return length > 0 ? (ssize_t)length : NGHTTP2_ERR_DEFERRED;
	*flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
	return nghttp2_submit_trailer(session, stream, &trailer, 1) ?: (ssize_t)length;
}

static int answer(const struct rpc_server *server, struct served_call *call)
{
	const nghttp2_nv headers[] = { http2_header(":status", "200"),
				       http2_header("content-type", GRPC_CONTENT_TYPE) };
	struct error error;

	call->request = message_unpack(&call->framed, call->method->request, &error);
	if (!call->request || renew_reply(server, call, &error) < 0)
		return refuse(server->http2.session, call,
			      error.code == ERROR_INPUT        ? RPC_INVALID_ARGUMENT
			      : error.code == ERROR_IMPOSSIBLE ? RPC_FAILED_PRECONDITION
							       : RPC_INTERNAL,
			      &error);
	text_free(&call->framed);
	call->is_answered = true;
	call->is_ending = !call->method->is_watched;
	return nghttp2_submit_response(
		server->http2.session, call->stream, headers, ARRAY_SIZE(headers),
		&(nghttp2_data_provider){ .source.ptr = call, .read_callback = read_reply });
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *user)
{
	struct rpc_server *server = user;

	if (frame->headers.cat != NGHTTP2_HCAT_REQUEST)
		return 0;

	struct served_call *call = malloc(sizeof *call);

	if (!call)
		return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
	*call = (struct served_call){ .next = server->calls, .stream = frame->hd.stream_id };
	server->calls = call;
	return nghttp2_session_set_stream_user_data(session, call->stream, call);
}

/* nghttp2 ends names and values with a NUL. */
static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
		     size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags, void *user)
{
	const struct rpc_server *server = user;
	struct served_call *call = call_of(session, frame->hd.stream_id);

	(void)name_length, (void)value_length, (void)flags;
	if (!call || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
		return 0;
	if (equal((const char *)name, "content-type"))
		call->is_grpc = after_prefix((const char *)value, GRPC_CONTENT_TYPE);
	for (const struct rpc_method *method = server->methods; method->path; method++)
		if (equal((const char *)name, ":path") && equal((const char *)value, method->path))
			call->method = method;
	return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *bytes,
		   size_t length, void *user)
{
	struct served_call *call = call_of(session, stream);
	struct error error;

	(void)flags, (void)user;
	if (!call || call->is_answered)
		return 0;

	enum rpc_status status = message_collect(&call->framed, bytes, length, &error);

	return status == RPC_OK ? 0 : refuse(session, call, status, &error);
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *server)
{
	struct served_call *call = call_of(session, frame->hd.stream_id);
	struct error error;

	if (!call || call->is_answered ||
	    (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
		return 0;
	if (!call->is_grpc || !call->method) {
		fail(&error, ERROR_INPUT, NULL,
		     call->is_grpc ? "there is no such method" : "only gRPC is spoken here");
		return refuse(session, call, RPC_UNIMPLEMENTED, &error);
	}
	return frame->hd.flags & NGHTTP2_FLAG_END_STREAM ? answer(server, call) : 0;
}

static int on_close(nghttp2_session *session, int32_t stream, uint32_t code, void *user)
{
	struct served_call *closed = call_of(session, stream);

	(void)code;
	for (struct served_call **link = &((struct rpc_server *)user)->calls; *link; link = &(*link)->next) {
		if (*link == closed) {
			*link = closed->next;
			call_free(closed);
			break;
		}
	}
	return 0;
}

static void set_callbacks(nghttp2_session_callbacks *callbacks)
{
	nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
	nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
	nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
	nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
	nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
}

struct rpc_server *rpc_server_new(int fd, const struct rpc_method *methods, const void *data)
{
	struct rpc_server *server = malloc(sizeof *server);

	if (!server) {
		close(fd);
		return NULL;
	}
	*server = (struct rpc_server){ .http2.fd = fd, .methods = methods, .data = data };
	if (http2_open(&server->http2, true, set_callbacks) == 0)
		return server;
	rpc_server_free(server);
	return NULL;
}

void rpc_server_free(struct rpc_server *server)
{
	if (!server)
		return;
	http2_close(&server->http2);
	for (struct served_call *call; (call = server->calls); call_free(call))
		server->calls = call->next;
	free(server);
}

static bool is_watching(const struct served_call *call)
{
	return call->reply_digest != NO_REPLY_YET && !call->is_ending;
}

bool rpc_server_is_watched(const struct rpc_server *server)
{
	const struct served_call *call = server->calls;

	while (call && !is_watching(call))
		call = call->next;
	return call;
}

void rpc_server_refresh(struct rpc_server *server, bool is_last)
{
	for (struct served_call *call = server->calls; call; call = call->next) {
		if (!is_watching(call))
			continue;
		call->is_stale = true;
		call->is_ending = is_last;
		nghttp2_session_resume_data(server->http2.session, call->stream);
	}
}
