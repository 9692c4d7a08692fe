#include "kubelet/rpc/http2.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define MOST_STREAMS 16

size_t outbox_take(struct outbox *outbox, uint8_t *buffer, size_t size)
{
	size_t length = MIN(size, outbox->bytes.length - outbox->sent);

	memcpy(buffer, text_string(&outbox->bytes) + outbox->sent, length);
	outbox->sent += length;
	return length;
}

int http2_address(struct sockaddr_un *address, const char *folder, const char *name, struct error *error)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	if (snprintf(address->sun_path, sizeof address->sun_path, "%s/%s", folder, name) >=
	    (int)sizeof address->sun_path)
		return fail(error, ERROR_INPUT, "reach the folder by a shorter path",
			    "%s/%s is too long for a socket", folder, name);
	return 0;
}

static int new_socket(void)
{
	return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

int http2_connect(const struct sockaddr_un *address, struct error *error)
{
	SCOPED_FD fd = new_socket();

	if (fd < 0 || connect(fd, (const struct sockaddr *)address, sizeof *address) < 0)
		return fail_errno(error, NULL, "cannot connect to %s", address->sun_path);
	return move_fd(&fd);
}

int http2_listen(const struct sockaddr_un *address, struct error *error)
{
	SCOPED_FD fd = new_socket();

	if (fd < 0 || fchmod(fd, S_IRUSR | S_IWUSR) < 0 ||
	    bind(fd, (const struct sockaddr *)address, sizeof *address) < 0 || listen(fd, SOMAXCONN) < 0)
		return fail_errno(error,
				  errno == ENOENT   ? "waiting for the kubelet to make the folder"
				  : errno == EACCES ? "run this as the kubelet's user"
						    : NULL,
				  "cannot listen on %s", address->sun_path);
	return move_fd(&fd);
}

static ssize_t send_bytes(nghttp2_session *session, const uint8_t *bytes, size_t length, int flags,
			  void *http2)
{
	ssize_t sent = send(((struct http2 *)http2)->fd, bytes, length, MSG_NOSIGNAL | MSG_DONTWAIT);

	(void)session, (void)flags;
	return sent >= 0 ? sent : errno == EAGAIN ? NGHTTP2_ERR_WOULDBLOCK : NGHTTP2_ERR_CALLBACK_FAILURE;
}

int http2_open(struct http2 *http2, bool is_server,
	       void (*set_callbacks)(nghttp2_session_callbacks *callbacks))
{
	const nghttp2_settings_entry setting = { NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MOST_STREAMS };
	nghttp2_session_callbacks *callbacks;

	if (nghttp2_session_callbacks_new(&callbacks) < 0)
		return -1;
	nghttp2_session_callbacks_set_send_callback(callbacks, send_bytes);
	set_callbacks(callbacks);

	int result = (is_server ? nghttp2_session_server_new : nghttp2_session_client_new)(&http2->session,
											   callbacks, http2);

	nghttp2_session_callbacks_del(callbacks);
	return result ?: nghttp2_submit_settings(http2->session, NGHTTP2_FLAG_NONE, &setting, 1);
}

struct pollfd http2_poll_fd(const struct http2 *http2)
{
	bool has_more = http2->session && nghttp2_session_want_write(http2->session);

	return (struct pollfd){ .fd = http2->fd, .events = POLLIN | (has_more ? POLLOUT : 0) };
}

/* Does one read and then returns, so that a peer that sends a lot does not keep the others waiting. */
bool http2_advance(struct http2 *http2)
{
	uint8_t bytes[16 * KIB];
	ssize_t length = recv(http2->fd, bytes, sizeof bytes, MSG_DONTWAIT);

	if (length == 0 || (length < 0 && errno != EAGAIN))
		return false;
	if (length > 0 && nghttp2_session_mem_recv(http2->session, bytes, length) < 0)
		return false;
	return nghttp2_session_send(http2->session) == 0 &&
	       (nghttp2_session_want_read(http2->session) || nghttp2_session_want_write(http2->session));
}

void http2_close(struct http2 *http2)
{
	nghttp2_session_del(MOVE(http2->session));
	close_fd(&http2->fd);
}
