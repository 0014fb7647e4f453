/* On wslay's frames rather than its events, which tie both directions to one thread and cannot stop after a message. */
#include "plugins/cloud/websocket.h"

#include <bsd/stdlib.h>
#include <nettle/sha1.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <wslay/wslay.h>

#include "epp/base64.h"

#define ACCEPT_SUFFIX "258EAFA5-E914-47DA-95CA-C5AB0DC85B11" /* RFC 6455, section 1.3 */
#define NONCE_SIZE 16
#define READ_SIZE (128 * KIB)
#define POLL_MAX_MS 60000

struct cloud_websocket {
	char *peer;
	int fd, cancel_fd;
	int64_t silence_ms;

	pthread_mutex_t send_lock;
	wslay_frame_context_ptr encoder;
	struct buf unsent;

	wslay_frame_context_ptr decoder;
	struct buf received, message, control;
	size_t decoded, frame_done;
	enum cloud_websocket_kind kind;
	bool fragmented, lent;
};

static ssize_t
on_encoded(const uint8_t *bytes, size_t len, int, void *arg)
{
	buf_add(&((struct cloud_websocket *)arg)->unsent, bytes, len);
	return (ssize_t)len;
}

static ssize_t
on_bytes_wanted(uint8_t *bytes, size_t capacity, int, void *arg)
{
	struct cloud_websocket *websocket = arg;
	size_t len = min_size(capacity, websocket->received.len - websocket->decoded);

	memcpy(bytes, buf_text(&websocket->received) + websocket->decoded, len);
	websocket->decoded += len;
	return (ssize_t)len;
}

static int
on_mask_wanted(uint8_t *mask, size_t len, void *)
{
	arc4random_buf(mask, len);
	return 0;
}

static struct cloud_pair *
headers_with(const struct cloud_pair *own, const char *key, const char *protocol)
{
	const struct cloud_pair added[] = { CLOUD_PAIR("Sec-WebSocket-Version", "13"),
		CLOUD_PAIR("Sec-WebSocket-Key", key), CLOUD_PAIR("Sec-WebSocket-Protocol", protocol), { 0 } };
	struct buf all = { 0 };

	for (; own != NULL && own->name != NULL; own++)
		buf_add(&all, own, sizeof(*own));
	buf_add(&all, added, sizeof(added));
	return (struct cloud_pair *)(void *)all.data;
}

static bool
accepts(const struct cloud_reply *reply, const char *key, const char *protocol)
{
	auto_free char *text = xformat("%s" ACCEPT_SUFFIX, key);
	auto_buf struct buf proof = { 0 };
	uint8_t digest[SHA1_DIGEST_SIZE];
	struct sha1_ctx hash;

	sha1_init(&hash);
	sha1_update(&hash, strlen(text), (const uint8_t *)text);
	sha1_digest(&hash, sizeof(digest), digest);
	base64_add(&proof, digest, sizeof(digest));
	return streq(cloud_header(reply, "Sec-WebSocket-Accept") ?: "", buf_text(&proof)) &&
	    (protocol == NULL || streq(cloud_header(reply, "Sec-WebSocket-Protocol") ?: "", protocol));
}

static int
shake_hands(const struct cloud *cloud, struct cloud_request request, const char *protocol, struct abx_error *err)
{
	auto_reply struct cloud_reply reply = { 0 };
	auto_buf struct buf key = { 0 };
	char nonce[NONCE_SIZE];

	arc4random_buf(nonce, sizeof(nonce));
	base64_add(&key, nonce, sizeof(nonce));

	auto_free struct cloud_pair *headers = headers_with(request.headers, buf_text(&key), protocol);
	request.headers = headers;
	request.reply = request.reply ?: &reply;

	auto_fd int fd = cloud_upgrade(cloud, &request, "websocket", err);
	if (fd >= 0 && !accepts(request.reply, key.data, protocol))
		return error_set(err, ABX_PROVIDER, "%s does not speak %s", cloud->name, protocol ?: "WebSocket");
	return take_fd(&fd);
}

struct cloud_websocket *
cloud_websocket_open(
    const struct cloud *cloud, const struct cloud_request *request, const char *protocol, struct abx_error *err)
{
	static const struct wslay_frame_callbacks callbacks = { on_encoded, on_bytes_wanted, on_mask_wanted };
	int fd = shake_hands(cloud, *request, protocol, err);

	if (fd < 0)
		return NULL;

	struct cloud_websocket *websocket = xalloc(sizeof(*websocket));
	*websocket = (struct cloud_websocket){ xstrdup(cloud->name), fd,
		.cancel_fd = request->call != NULL ? request->call->cancel_fd : -1,
		.silence_ms = request->silence_ms ?: CLOUD_SILENCE_MS, .send_lock = PTHREAD_MUTEX_INITIALIZER };
	if (wslay_frame_context_init(&websocket->encoder, &callbacks, websocket) != 0 ||
	    wslay_frame_context_init(&websocket->decoder, &callbacks, websocket) != 0)
		xcheck(NULL);
	return websocket;
}

void
cloud_websocket_release(struct cloud_websocket **slot)
{
	auto_free struct cloud_websocket *websocket = take(slot);

	if (websocket == NULL)
		return;
	close_at(&websocket->fd);
	wslay_frame_context_free(websocket->encoder);
	wslay_frame_context_free(websocket->decoder);
	buf_release(&websocket->unsent);
	buf_release(&websocket->received);
	buf_release(&websocket->message);
	buf_release(&websocket->control);
	free(websocket->peer);
}

int
cloud_websocket_fd(const struct cloud_websocket *websocket)
{
	return websocket->fd;
}

/* 1 once the socket is ready, or 0 at the deadline. */
static int
await_socket(const struct cloud_websocket *websocket, short events, int64_t deadline_ms, struct abx_error *err)
{
	struct pollfd fds[] = { { websocket->fd, events, 0 }, { websocket->cancel_fd, POLLIN, 0 } };

	for (int64_t left_ms; (left_ms = deadline_ms - monotonic_ms()) > 0;)
		if (poll(fds, countof(fds), (int)min_size(left_ms, POLL_MAX_MS)) > 0)
			return fds[1].revents == 0 ? 1 : error_set(err, ABX_PROVIDER, "cancelled");
	return 0;
}

static int
flush(struct cloud_websocket *websocket, struct abx_error *err)
{
	for (size_t done = 0; done < websocket->unsent.len;) {
		ssize_t len =
		    send(websocket->fd, websocket->unsent.data + done, websocket->unsent.len - done, MSG_NOSIGNAL);

		if (len >= 0) {
			done += len;
			continue;
		}
		if (errno != EAGAIN)
			return error_errno(err, ABX_CONNECTION, "the connection to %s broke", websocket->peer);

		int ready = await_socket(websocket, POLLOUT,
		    websocket->silence_ms == CLOUD_FOREVER ? INT64_MAX : monotonic_ms() + websocket->silence_ms, err);
		if (ready <= 0) {
			shutdown(websocket->fd, SHUT_WR); /* nothing may follow half a frame */
			return ready < 0 ? -1
					 : error_set(err, ABX_PROVIDER_TIMEOUT, "%s takes no more", websocket->peer);
		}
	}
	return 0;
}

static int
send_frame(struct cloud_websocket *websocket, uint8_t opcode, const void *bytes, size_t len, struct abx_error *err)
{
	struct wslay_frame_iocb frame = {
		.fin = 1, .opcode = opcode, .payload_length = len, .mask = 1, .data = bytes, .data_length = len
	};

	pthread_mutex_lock(&websocket->send_lock);
	websocket->unsent.len = 0;
	wslay_frame_send(websocket->encoder, &frame);

	int status = flush(websocket, err);
	pthread_mutex_unlock(&websocket->send_lock);
	return status;
}

int
cloud_websocket_send(struct cloud_websocket *websocket, enum cloud_websocket_kind kind, const void *bytes, size_t len,
    struct abx_error *err)
{
	return send_frame(
	    websocket, kind == CLOUD_WEBSOCKET_TEXT ? WSLAY_TEXT_FRAME : WSLAY_BINARY_FRAME, bytes, len, err);
}

/* 1 once the decoder has bytes to take, or 0 at the deadline. */
static int
refill(struct cloud_websocket *websocket, int64_t deadline_ms, struct abx_error *err)
{
	int ready = 1;

	while (ready > 0 && websocket->decoded == websocket->received.len) {
		websocket->decoded = websocket->received.len = 0;

		ssize_t len = buf_read(&websocket->received, websocket->fd, READ_SIZE);
		if (len == 0 || (len < 0 && errno != EAGAIN))
			return error_set(err, ABX_CONNECTION, "the connection to %s broke", websocket->peer);
		if (len < 0)
			ready = await_socket(websocket, POLLIN, deadline_ms, err);
	}
	return ready;
}

/* 1 once a frame is whole: its payload is then in control, or at the end of message. */
static int
receive_frame(
    struct cloud_websocket *websocket, int64_t deadline_ms, struct wslay_frame_iocb *frame, struct abx_error *err)
{
	for (;;) {
		ssize_t len = wslay_frame_recv(websocket->decoder, frame);

		if (len == WSLAY_ERR_WANT_READ) {
			int ready = refill(websocket, deadline_ms, err);

			if (ready <= 0)
				return ready;
			continue;
		}

		bool is_control = len >= 0 && wslay_is_ctrl_frame(frame->opcode);
		if (len < 0 || frame->rsv != 0 ||
		    (!is_control && websocket->fragmented != (frame->opcode == WSLAY_CONTINUATION_FRAME)))
			return error_set(err, ABX_PROVIDER, "%s breaks the rules of WebSocket", websocket->peer);

		struct buf *payload = is_control ? &websocket->control : &websocket->message;
		if (is_control)
			payload->len = websocket->frame_done;
		if (payload->len + frame->payload_length - websocket->frame_done > CLOUD_ANSWER_MAX)
			return error_set(err, ABX_PROVIDER, "a message of %s is over %zu MiB", websocket->peer,
			    CLOUD_ANSWER_MAX / MIB);
		buf_add(payload, frame->data, len);
		if ((websocket->frame_done += len) == frame->payload_length) {
			websocket->frame_done = 0;
			return 1;
		}
	}
}

static struct cloud_websocket_message
answer_close(struct cloud_websocket *websocket)
{
	const char *payload = buf_text(&websocket->control);
	size_t len = websocket->control.len, code_len = len < 2 ? 0 : 2;
	int code = code_len > 0 ? (uint8_t)payload[0] << 8 | (uint8_t)payload[1] : 0;
	struct abx_error may_be_gone;

	send_frame(websocket, WSLAY_CONNECTION_CLOSE, payload, code_len, &may_be_gone);
	return (struct cloud_websocket_message){ CLOUD_WEBSOCKET_TEXT, { payload + code_len, len - code_len },
		code ?: WSLAY_CODE_NO_STATUS_RCVD };
}

int
cloud_websocket_receive(struct cloud_websocket *websocket, int64_t deadline_ms,
    struct cloud_websocket_message *ret_message, struct abx_error *err)
{
	struct buf *message = &websocket->message;
	struct abx_error reading_will_tell;
	struct wslay_frame_iocb frame;
	int ready;

	if (websocket->lent)
		message->len = 0;
	websocket->lent = false;
	while ((ready = receive_frame(websocket, deadline_ms, &frame, err)) > 0) {
		if (frame.opcode == WSLAY_CONNECTION_CLOSE) {
			*ret_message = answer_close(websocket);
			break;
		}
		if (frame.opcode == WSLAY_PING)
			send_frame(
			    websocket, WSLAY_PONG, websocket->control.data, websocket->control.len, &reading_will_tell);
		if (wslay_is_ctrl_frame(frame.opcode))
			continue;
		if (!websocket->fragmented)
			websocket->kind =
			    frame.opcode == WSLAY_TEXT_FRAME ? CLOUD_WEBSOCKET_TEXT : CLOUD_WEBSOCKET_BINARY;
		websocket->fragmented = !frame.fin;
		if (frame.fin) {
			*ret_message =
			    (struct cloud_websocket_message){ websocket->kind, { buf_text(message), message->len }, 0 };
			websocket->lent = true;
			break;
		}
	}
	return ready;
}
