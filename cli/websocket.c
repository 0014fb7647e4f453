#include "cli/websocket.h"

#include <bsd/stdlib.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <wslay/wslay.h>

#include "cli/http.h"
#include "cli/interrupt.h"
#include "cli/launch.h"
#include "cli/trace.h"
#include "epp/base64.h"

#define RECEIVED_HIGH (256 * KIB)
#define ANSWER_MAX (64 * KIB)

static ssize_t
outcome(wslay_event_context_ptr context, ssize_t len)
{
	if (len <= 0)
		wslay_event_set_error(
		    context, len < 0 && errno == EAGAIN ? WSLAY_ERR_WOULDBLOCK : WSLAY_ERR_CALLBACK_FAILURE);
	return len > 0 ? len : -1;
}

static ssize_t
receive(wslay_event_context_ptr context, uint8_t *bytes, size_t capacity, int, void *arg)
{
	struct websocket *websocket = arg;

	errno = EAGAIN;
	return outcome(
	    context, websocket->received.len >= RECEIVED_HIGH ? -1 : recv(websocket->fd, bytes, capacity, 0));
}

static ssize_t
transmit(wslay_event_context_ptr context, const uint8_t *bytes, size_t len, int flags, void *arg)
{
	return outcome(context,
	    send(((struct websocket *)arg)->fd, bytes, len, MSG_NOSIGNAL | (flags & WSLAY_MSG_MORE ? MSG_MORE : 0)));
}

static int
make_mask(wslay_event_context_ptr, uint8_t *mask, size_t len, void *)
{
	arc4random_buf(mask, len);
	return 0;
}

static void
on_message(wslay_event_context_ptr, const struct wslay_event_on_msg_recv_arg *message, void *arg)
{
	struct websocket *websocket = arg;

	if (!wslay_is_ctrl_frame(message->opcode))
		buf_add(&websocket->received, message->msg, message->msg_length);
	if (message->opcode != WSLAY_CONNECTION_CLOSE)
		return;
	websocket->closed = true;
	websocket->close_code = message->msg_length >= 2 ? message->status_code : WEBSOCKET_NORMAL;
	if (message->msg_length > 2)
		buf_add(&websocket->close_reason, message->msg + 2, message->msg_length - 2);
}

/* A byte at a time, so as to take nothing that belongs to the WebSocket. */
static int
read_byte(int fd, struct buf *text, struct abx_error *err)
{
	if (text->len > ANSWER_MAX || interruptible_read(fd, buf_reserve(text, 1), 1) != 1)
		return interrupt_check(err) < 0 ? -1 : error_set(err, ABX_CONNECTION, "the engine did not answer");
	text->len++;
	return 0;
}

static int
read_answer(int fd, struct abx_error *err)
{
	auto_buf struct buf head = { 0 };
	auto_buf struct buf body = { 0 };

	while (strstr(buf_text(&head), "\r\n\r\n") == NULL)
		if (read_byte(fd, &head, err) < 0)
			return -1;
	if (has_prefix(head.data, "HTTP/1.1 101 "))
		return 0;

	const char *length = strcasestr(head.data, "\r\nContent-Length:");
	while (length != NULL && body.len < strtoul(strchr(length, ':') + 1, NULL, 10))
		if (read_byte(fd, &body, err) < 0)
			return -1;

	auto_json json_object *envelope = js_parse(buf_text(&body), body.len, err);
	return http_error(envelope, err);
}

/* libcurl 7.88 has no WebSocket, and would read a 101 as the start of a body. */
static int
shake_hands(int fd, const struct engine_record *engine, const struct connection *connection, const char *route,
    struct abx_error *err)
{
	auto_free char *sandbox = http_escape(connection->reference);
	auto_buf struct buf request = { 0 };
	const char *traced = trace_header(engine);
	char nonce[16];

	arc4random_buf(nonce, sizeof(nonce));
	buf_printf(&request,
	    "GET /v1/sandboxes/%s%s HTTP/1.1\r\nHost: " ENGINE_HOST "\r\nAuthorization: Bearer %s\r\n%s\r\n"
	    "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: ",
	    sandbox, route, engine->token, connection->header);
	base64_add(&request, nonce, sizeof(nonce));
	if (traced != NULL)
		buf_printf(&request, "\r\n%s", traced);
	buf_add_text(&request, "\r\n\r\n");
	if (fd < 0 || write_all(fd, request.data, request.len) < 0)
		return error_errno(err, ABX_CONNECTION, "cannot reach the engine");
	return read_answer(fd, err);
}

int
websocket_open(
    struct websocket *websocket, const struct connection *connection, const char *route, struct abx_error *err)
{
	static const struct wslay_event_callbacks callbacks = { .recv_callback = receive,
		.send_callback = transmit,
		.genmask_callback = make_mask,
		.on_msg_recv_callback = on_message };
	struct engine_record engine;

	if (launch_engine(&engine, err) < 0)
		return -1;
	websocket->fd = discovery_connect(&engine, 0);
	if (shake_hands(websocket->fd, &engine, connection, route, err) < 0)
		return -1;
	fcntl(websocket->fd, F_SETFL, O_NONBLOCK);
	setsockopt(websocket->fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	if (wslay_event_context_client_init(&websocket->context, &callbacks, websocket) < 0)
		xcheck(NULL);
	return 0;
}

void
websocket_release(struct websocket *websocket)
{
	if (websocket->context != NULL)
		wslay_event_context_free(take(&websocket->context));
	buf_release(&websocket->received);
	buf_release(&websocket->close_reason);
	close_at(&websocket->fd);
}

void
websocket_queue(struct websocket *websocket, bool is_text, const char *bytes, size_t len)
{
	wslay_event_queue_msg(websocket->context,
	    &(struct wslay_event_msg){ is_text ? WSLAY_TEXT_FRAME : WSLAY_BINARY_FRAME, (const uint8_t *)bytes, len });
}

bool
websocket_has_unsent(const struct websocket *websocket)
{
	return wslay_event_want_write(websocket->context);
}

int
websocket_work(struct websocket *websocket, struct abx_error *err)
{
	if ((wslay_event_recv(websocket->context) < 0 || wslay_event_send(websocket->context) < 0) &&
	    !websocket->closed) {
		error_set(err, ABX_CONNECTION, "the connection to the engine broke");
		return error_suggest(err, "The terminal has closed, but the sandbox may live on: attach again.");
	}
	return 0;
}
