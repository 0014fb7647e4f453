/*
 * libcurl makes the connection, with its TLS and proxy, but cannot hand one over after a request of its own.  So this
 * file writes the request, and a thread then copies between libcurl and an ordinary socket.
 */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>

#include "plugins/cloud/lane.h"
#include "plugins/cloud/reply.h"

#define BLOCK_SIZE (64 * KIB)
#define PUMP_STACK_SIZE (256 * KIB)

static int
socket_of(const struct lane *lane)
{
	curl_socket_t fd = -1;

	curl_easy_getinfo(lane->easy, CURLINFO_ACTIVESOCKET, &fd);
	return fd;
}

/* Move exactly len bytes. */
static int
move_all(struct lane *lane, char *bytes, size_t len, short direction, struct abx_error *err)
{
	struct pollfd fds[] = { { socket_of(lane), direction, 0 }, { lane->cancel_fd, POLLIN, 0 } };

	for (size_t moved = 0; len > 0; bytes += moved, len -= moved) {
		CURLcode code = direction == POLLIN ? curl_easy_recv(lane->easy, bytes, len, &moved)
						    : curl_easy_send(lane->easy, bytes, len, &moved);

		if (code != CURLE_AGAIN && (code != CURLE_OK || moved == 0)) {
			lane->result = code != CURLE_OK ? code : CURLE_GOT_NOTHING;
			return lane_error(lane, true, err);
		}
		if (code == CURLE_AGAIN && poll(fds, countof(fds), (int)lane->silence_ms) == 0)
			return error_set(err, ABX_PROVIDER_TIMEOUT, "%s does not answer", lane->peer);
		if (fds[1].revents != 0)
			return error_set(err, ABX_PROVIDER, "cancelled");
	}
	return 0;
}

/* Byte by byte, since what follows the head is the caller's. */
static int
read_line(struct lane *lane, struct buf *line, struct abx_error *err)
{
	for (line->len = 0; line->len == 0 || line->data[line->len - 1] != '\n'; line->len++)
		if (move_all(lane, buf_reserve(line, 1), 1, POLLIN, err) < 0)
			return -1;
		else if (line->len > REPLY_HEAD_MAX)
			return error_set(err, ABX_PROVIDER, "%s does not speak HTTP", lane->peer);
	buf_text(line);
	return 0;
}

static int
read_head(struct lane *lane, struct cloud_reply *reply, struct abx_error *err)
{
	auto_buf struct buf line = { 0 };

	while (read_line(lane, &line, err) == 0) {
		if (reply_add_line(reply, line.data, line.len))
			return 0;
		if (reply->status == 0 || reply->head.len > REPLY_HEAD_MAX)
			return error_set(err, ABX_PROVIDER, "%s does not speak HTTP", lane->peer);
	}
	return -1;
}

/* The body of a refusal, or its first chunk, if it can be had. */
static void
read_complaint(struct lane *lane, struct cloud_reply *reply)
{
	auto_buf struct buf line = { 0 };
	const char *length = cloud_header(reply, "Content-Length");
	size_t len = length != NULL ? strtoul(length, NULL, 10) : 0;
	struct abx_error ignored;

	if (cloud_header(reply, "Transfer-Encoding") != NULL && read_line(lane, &line, &ignored) == 0)
		len = strtoul(line.data, NULL, 16);
	len = min_size(len, REPLY_COMPLAINT_MAX);
	if (move_all(lane, buf_reserve(&reply->body, len), len, POLLIN, &ignored) == 0)
		reply->body.len = len;
}

static int
send_request(struct lane *lane, const struct cloud_message *message, const char *protocol, struct abx_error *err)
{
	auto_buf struct buf text = { 0 };

	buf_printf(&text, "%s %s%s%s HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: %s\r\n", message->request->method,
	    message->path, is_set(message->query) ? "?" : "", message->query, protocol);
	for (size_t i = 0; i < message->headers.count; i++)
		buf_printf(&text, "%s\r\n", message->headers.items[i]);
	if (!streq(message->request->method, "GET"))
		buf_printf(&text, "Content-Length: %zu\r\n", message->body.len);
	buf_add_text(&text, "\r\n");
	buf_add(&text, message->body.data ?: "", message->body.len);
	return move_all(lane, text.data, text.len, POLLOUT, err);
}

/* One direction of the pump. */
struct flow {
	char bytes[BLOCK_SIZE];
	size_t start, end;
	bool ended;
};

struct pump {
	struct lane *lane;
	int near, far;
	struct flow up, down;
};

/* Each of these moves all that it can, and says what it waits for. */
static void
pump_up(struct pump *pump, short *near_events, short *far_events)
{
	for (struct flow *flow = &pump->up; !flow->ended;) {
		if (flow->start == flow->end) {
			ssize_t n = read(pump->near, flow->bytes, sizeof(flow->bytes));

			if (n < 0 && errno == EAGAIN) {
				*near_events |= POLLIN;
				return;
			}
			if ((flow->ended = n <= 0)) {
				shutdown(pump->far, SHUT_WR);
				return;
			}
			flow->start = 0;
			flow->end = n;
		}

		size_t sent = 0;
		CURLcode code =
		    curl_easy_send(pump->lane->easy, flow->bytes + flow->start, flow->end - flow->start, &sent);
		if (code == CURLE_AGAIN) {
			*far_events |= POLLOUT;
			return;
		}
		/* After a failed send, what the server said before it left is still to be read. */
		flow->ended = code != CURLE_OK;
		flow->start += sent;
	}
}

/* False once the connection is over. */
static bool
pump_down(struct pump *pump, short *near_events, short *far_events)
{
	for (struct flow *flow = &pump->down;;) {
		if (flow->start == flow->end) {
			flow->start = flow->end = 0;

			CURLcode code = curl_easy_recv(pump->lane->easy, flow->bytes, sizeof(flow->bytes), &flow->end);
			if (flow->end == 0) {
				*far_events |= POLLIN;
				return code == CURLE_AGAIN;
			}
		}

		ssize_t n = send(pump->near, flow->bytes + flow->start, flow->end - flow->start, MSG_NOSIGNAL);
		if (n < 0) {
			*near_events |= POLLOUT;
			return errno == EAGAIN;
		}
		flow->start += n;
	}
}

static void *
run_pump(void *arg)
{
	auto_free struct pump *pump = arg;

	for (bool hung_up = false;;) {
		struct pollfd near = { .fd = pump->near }, far = { .fd = pump->far };

		pump_up(pump, &near.events, &far.events);
		/* A caller that has hung up still gets its last bytes sent. */
		if (hung_up ? far.events == 0 : !pump_down(pump, &near.events, &far.events))
			break;

		struct pollfd fds[] = { { hung_up ? -1 : near.fd, near.events, 0 },
			{ far.events != 0 ? far.fd : -1, far.events, 0 } };
		if (poll(fds, countof(fds), hung_up ? CLOUD_SILENCE_MS : -1) == 0)
			break;
		hung_up |= (fds[0].revents & POLLHUP) != 0;
	}
	close(pump->near);
	lane_discard(&pump->lane);
	return NULL;
}

static int
start_pump(struct lane **lane, struct abx_error *err)
{
	auto_free struct pump *pump = xalloc(sizeof(*pump));
	pthread_attr_t attributes;
	pthread_t thread;
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
		return error_errno(err, ABX_PROVIDER, "cannot make a socket");

	auto_fd int ours = pair[0], theirs = pair[1];
	pump->lane = *lane;
	pump->near = ours;
	pump->far = socket_of(*lane);
	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attributes, PUMP_STACK_SIZE);
	errno = pthread_create(&thread, &attributes, run_pump, pump);
	pthread_attr_destroy(&attributes);
	if (errno != 0)
		return error_errno(err, ABX_PROVIDER, "cannot start a thread");
	(void)take(&pump);
	(void)take(lane);
	take_fd(&ours);
	return take_fd(&theirs);
}

int
cloud_upgrade(
    const struct cloud *cloud, const struct cloud_request *request, const char *protocol, struct abx_error *err)
{
	auto_message struct cloud_message message = { 0 };
	auto_reply struct cloud_reply own = { 0 };
	struct cloud_reply *reply = request->reply ?: &own;

	cloud_reply_release(reply);
	if (cloud_compose(&message, cloud, request, err) < 0)
		return -1;

	auto_lane struct lane *lane = lane_take(cloud, &message);
	curl_easy_setopt(lane->easy, CURLOPT_CONNECT_ONLY, 1L);
	curl_easy_setopt(lane->easy, CURLOPT_FRESH_CONNECT, 1L);
	curl_easy_setopt(lane->easy, CURLOPT_HTTPPROXYTUNNEL, 1L);
	if (lane_drive(lane, NULL, NULL, INT64_MAX, err) < 0)
		return -1;
	if (lane->result != CURLE_OK)
		return lane_error(lane, false, err);
	if (send_request(lane, &message, protocol, err) < 0 || read_head(lane, reply, err) < 0)
		return -1;
	if (reply->status != 101) {
		read_complaint(lane, reply);
		return reply_error(reply, cloud, &message, err);
	}
	if (cloud->unix_socket == NULL || message.tls)
		return start_pump(&lane, err);

	int fd = fcntl(socket_of(lane), F_DUPFD_CLOEXEC, 0);
	return fd >= 0 ? fd : error_errno(err, ABX_PROVIDER, "cannot keep the connection");
}
