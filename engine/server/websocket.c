#include "engine/server/websocket.h"

#include <nettle/sha1.h>
#include <strings.h>
#include <sys/socket.h>
#include <wslay/wslay.h>

#include "epp/base64.h"
#include "epp/text.h"

#define ACCEPT_GUID "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
#define MESSAGE_MAX (8 * MIB)
#define SENT_MESSAGE_MAX (256 * KIB) /* clients commonly refuse more than 1 MiB */
#define BACKLOG_HIGH (256 * KIB)
#define QUEUED_FRAMES_HIGH 1024
#define READ_BUDGET (128 * KIB) /* per turn of the loop */
#define REASON_MAX 123
#define CLOSE_PATIENCE_MS 5000

struct websocket {
	struct http *http;
	const struct websocket_hooks *hooks;
	void *arg;
	wslay_event_context_ptr context;
	int fd; /* -1 before the 101 has left, and after the end */
	struct buf early_input;
	size_t budget;
	struct watch readable, writable, close_patience;
	bool paused, congested, hung_up;
	uint16_t close_code; /* set while a close waits for the backlog */
	char *close_reason;
};

bool
websocket_requested(const struct http *http)
{
	const char *upgrade = http_header(http, "Upgrade"), *version = http_header(http, "Sec-WebSocket-Version");

	return upgrade != NULL && strcasecmp(upgrade, "websocket") == 0 && version != NULL && streq(version, "13") &&
	    is_set(http_header(http, "Sec-WebSocket-Key"));
}

static void
stop_watching(struct websocket *websocket)
{
	watch_stop(&websocket->readable);
	watch_stop(&websocket->writable);
	watch_stop(&websocket->close_patience);
	websocket->fd = -1;
}

static void
end(void *arg)
{
	struct websocket *websocket = arg;

	stop_watching(websocket);
	http_end_upgraded(websocket->http);
}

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
	ssize_t len = (ssize_t)min_size(capacity, websocket->early_input.len);

	if (len > 0) {
		memcpy(bytes, websocket->early_input.data, len);
		buf_drop_front(&websocket->early_input, len);
		return len;
	}
	errno = EAGAIN;
	len = websocket->paused || websocket->budget == 0
	    ? -1
	    : recv(websocket->fd, bytes, min_size(capacity, websocket->budget), 0);
	websocket->budget -= len > 0 ? len : 0;
	return outcome(context, len);
}

static ssize_t
transmit(wslay_event_context_ptr context, const uint8_t *bytes, size_t len, int flags, void *arg)
{
	struct websocket *websocket = arg;

	return outcome(
	    context, send(websocket->fd, bytes, len, MSG_NOSIGNAL | (flags & WSLAY_MSG_MORE ? MSG_MORE : 0)));
}

static void
on_message(wslay_event_context_ptr, const struct wslay_event_on_msg_recv_arg *message, void *arg)
{
	struct websocket *websocket = arg;

	if (!wslay_is_ctrl_frame(message->opcode) && websocket->close_reason == NULL)
		websocket->hooks->message(message->opcode == WSLAY_TEXT_FRAME, (const char *)message->msg,
		    message->msg_length, websocket->arg);
}

static void
on_writable(void *arg)
{
	struct websocket *websocket = arg;
	wslay_event_context_ptr context = websocket->context;
	int status = wslay_event_send(context);

	/* wslay would let a close overtake the data in front of it. */
	if (status == 0 && websocket->close_code != 0 && !wslay_event_want_write(context)) {
		wslay_event_queue_close(context, websocket->close_code, (const uint8_t *)websocket->close_reason,
		    strlen(websocket->close_reason));
		websocket->close_code = 0;
		timer_start(&websocket->close_patience, CLOSE_PATIENCE_MS);
		status = wslay_event_send(context);
	}

	/* A client that pings and does not read would pile up pongs. */
	bool held = websocket->paused || wslay_event_get_queued_msg_count(context) > 2 * (size_t)QUEUED_FRAMES_HIGH;
	if (status < 0 || (held && websocket->hung_up) ||
	    (!wslay_event_want_read(context) && !wslay_event_want_write(context))) {
		end(websocket);
		return;
	}
	watch_set(&websocket->readable, !held && wslay_event_want_read(context));
	watch_set(&websocket->writable, wslay_event_want_write(context));
	if (websocket->congested && wslay_event_get_queued_msg_count(context) == 0) {
		websocket->congested = false;
		websocket->hooks->drained(websocket->arg);
	}
}

static void
on_readable(void *arg)
{
	struct websocket *websocket = arg;

	websocket->budget = READ_BUDGET;
	if (wslay_event_recv(websocket->context) < 0)
		end(websocket);
	else
		on_writable(websocket);
}

static void
review_soon(struct websocket *websocket)
{
	if (websocket->fd >= 0)
		watch_poke(&websocket->writable);
}

static void
on_upgraded(int fd, const char *early, size_t early_len, void *arg)
{
	struct websocket *websocket = arg;

	websocket->fd = fd;
	buf_add(&websocket->early_input, early, early_len);
	watch_init(&websocket->readable, fd, EV_READ, on_readable, websocket);
	watch_init(&websocket->writable, fd, EV_WRITE, on_writable, websocket);
	watch_poke(&websocket->readable);
}

static void
on_hung_up(void *arg)
{
	struct websocket *websocket = arg;

	websocket->hung_up = true;
	review_soon(websocket);
}

struct websocket *
websocket_accept(struct http *http, const struct websocket_hooks *hooks, void *arg)
{
	static const struct wslay_event_callbacks callbacks = {
		.recv_callback = receive, .send_callback = transmit, .on_msg_recv_callback = on_message
	};
	static const struct http_upgrade upgrade = { "websocket", "Sec-WebSocket-Accept", on_upgraded, on_hung_up };
	struct websocket *websocket = xalloc(sizeof(*websocket));
	auto_free char *challenge = xformat("%s" ACCEPT_GUID, http_header(http, "Sec-WebSocket-Key"));
	auto_buf struct buf proof = { 0 };
	uint8_t digest[SHA1_DIGEST_SIZE];
	struct sha1_ctx hash;

	*websocket = (struct websocket){ .http = http, .hooks = hooks, .arg = arg, .fd = -1 };
	if (wslay_event_context_server_init(&websocket->context, &callbacks, websocket) < 0)
		xcheck(NULL);
	wslay_event_config_set_max_recv_msg_length(websocket->context, MESSAGE_MAX);
	timer_init(&websocket->close_patience, end, websocket);

	sha1_init(&hash);
	sha1_update(&hash, strlen(challenge), (const uint8_t *)challenge);
	sha1_digest(&hash, sizeof(digest), digest);
	base64_add(&proof, digest, sizeof(digest));
	http_upgrade(http, &upgrade, buf_text(&proof), websocket);
	return websocket;
}

void
websocket_free(struct websocket *websocket)
{
	if (websocket == NULL)
		return;
	stop_watching(websocket);
	wslay_event_context_free(websocket->context);
	buf_release(&websocket->early_input);
	free(websocket->close_reason);
	free(websocket);
}

bool
websocket_send(struct websocket *websocket, const char *bytes, size_t len)
{
	/* Queueing fails only once the socket is closing, when nobody wants the bytes. */
	for (size_t done = 0; done < len; done += SENT_MESSAGE_MAX)
		wslay_event_queue_msg(websocket->context,
		    &(struct wslay_event_msg){
			WSLAY_BINARY_FRAME, (const uint8_t *)bytes + done, min_size(len - done, SENT_MESSAGE_MAX) });
	review_soon(websocket);
	websocket->congested |= websocket_backlog(websocket) >= BACKLOG_HIGH ||
	    wslay_event_get_queued_msg_count(websocket->context) >= QUEUED_FRAMES_HIGH;
	return !websocket->congested;
}

size_t
websocket_backlog(const struct websocket *websocket)
{
	return wslay_event_get_queued_msg_length(websocket->context);
}

void
websocket_pause(struct websocket *websocket, bool paused)
{
	if (websocket->paused != paused)
		review_soon(websocket);
	websocket->paused = paused;
}

void
websocket_close(struct websocket *websocket, uint16_t code, const char *reason)
{
	auto_free char *printable = text_printable(reason, strlen(reason));
	size_t len = min_size(strlen(printable), REASON_MAX);

	if (websocket->close_reason != NULL)
		return;
	websocket->close_code = code;
	websocket->close_reason = xcheck(strndup(printable, len - utf8_unfinished(printable, len)));
	websocket->paused = false;
	review_soon(websocket);
}
