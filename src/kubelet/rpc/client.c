#include "kubelet/rpc/client.h"

#include "base/scan.h"

/* Longer than the kubelet itself waits for a plugin that is registering. */
#define CALL_TIMEOUT (15 * SECOND)

static ssize_t read_request(nghttp2_session *session, int32_t stream, uint8_t *buffer, size_t size,
			    uint32_t *flags, nghttp2_data_source *source, void *user)
{
	struct rpc_call *call = user;
	size_t length = outbox_take(&call->request, buffer, size);

	(void)session, (void)stream, (void)source;
	if (outbox_is_empty(&call->request))
		*flags |= NGHTTP2_DATA_FLAG_EOF;
	return (ssize_t)length;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
		     size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags, void *user)
{
	struct rpc_call *call = user;

	(void)session, (void)frame, (void)name_length, (void)value_length, (void)flags;
	if (call->is_over)
		return 0;
	if (equal((const char *)name, "grpc-status"))
		call->status = scan_decimal((const char *)value);
	else if (equal((const char *)name, "grpc-message") && *value)
		fail(&call->error, ERROR_SYSTEM, NULL, "it says: %s", (const char *)value);
	return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *bytes,
		   size_t length, void *user)
{
	struct rpc_call *call = user;

	(void)session, (void)flags, (void)stream;
	call->is_over = call->is_over || message_collect(&call->reply, bytes, length, &call->error) != RPC_OK;
	return 0;
}

static int on_close(nghttp2_session *session, int32_t stream, uint32_t code, void *call)
{
	(void)session, (void)stream, (void)code;
	((struct rpc_call *)call)->is_over = true;
	return 0;
}

static void set_callbacks(nghttp2_session_callbacks *callbacks)
{
	nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
	nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
	nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
}

int rpc_call_start(struct rpc_call *call, int fd, const char *path, const ProtobufCMessage *request,
		   struct error *error)
{
	const nghttp2_nv headers[] = {
		http2_header(":method", "POST"),
		http2_header(":scheme", "http"),
		http2_header(":path", path),
		http2_header(":authority", "localhost"),
		http2_header("content-type", GRPC_CONTENT_TYPE),
		http2_header("te", "trailers"),
	};
	SCOPED_TEXT packed = { 0 };

	*call = (struct rpc_call){ .http2.fd = fd,
				   .deadline = deadline_after(CALL_TIMEOUT),
				   .status = UNKNOWN };
	fail(&call->error, ERROR_SYSTEM, NULL, "the call was broken off");
	message_append(&packed, request);
	message_frame(&call->request.bytes, &packed);
	if (call->request.bytes.failed || http2_open(&call->http2, false, set_callbacks) < 0 ||
	    nghttp2_submit_request(call->http2.session, NULL, headers, ARRAY_SIZE(headers),
				   &(nghttp2_data_provider){ .read_callback = read_request }, NULL) < 0) {
		rpc_call_close(call);
		return fail_memory(error);
	}
	return 0;
}

enum rpc_progress rpc_call_advance(struct rpc_call *call, struct error *error)
{
	if (http2_advance(&call->http2) && !call->is_over)
		return clock_now() < call->deadline ? RPC_PENDING
						    : fail(error, ERROR_BUSY, NULL, "it does not answer");
	*error = call->error;
	return call->status == RPC_OK ? RPC_SUCCEEDED : RPC_FAILED;
}

enum rpc_progress rpc_call_finish(struct rpc_call *call, struct error *error)
{
	enum rpc_progress progress;

	while ((progress = rpc_call_advance(call, error)) == RPC_PENDING)
		poll((struct pollfd[]){ http2_poll_fd(&call->http2) }, 1, poll_timeout(call->deadline));
	return progress;
}

void rpc_call_close(struct rpc_call *call)
{
	http2_close(&call->http2);
	text_free(&call->request.bytes);
	text_free(&call->reply);
}
