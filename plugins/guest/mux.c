#include "plugins/guest/mux.h"

#include <bsd/sys/queue.h>
#include <endian.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>

#include "plugins/guest/outbox.h"
#include "plugins/guest/poller.h"

#define GREETING_PREFIX "abx-mux "
#define GREETING GREETING_PREFIX "1\n"
#define GREETING_TIMEOUT_MS 30000
#define CHATTER_MAX (64 * KIB)
#define DATA_MAX (128 * KIB)
#define READ_SIZE (256 * KIB)
#define BACKED_UP (256 * KIB) /* with this much unsent, no channel is read */
#define PING_PERIOD_S 10
#define SILENT_PERIODS_MAX 5

enum frame_type { OPEN, DATA, CREDIT, END, STOP, RESET, PING };

struct frame {
	uint8_t type, zero[3];
	uint32_t channel, count;
};

struct channel {
	struct watcher socket;
	LIST_ENTRY(channel) entry;
	struct mux *mux;
	uint32_t number;
	size_t credit;        /* what may yet be sent */
	size_t uncredited;    /* what was received and not yet credited */
	struct outbox outbox; /* of that, what the socket has not taken */
	bool sent_end, got_end, sent_stop;
};

struct mux {
	struct stream stream;
	const struct mux_hooks *hooks;
	struct watcher in, out, timer;
	struct buf received, unsent;
	LIST_HEAD(, channel) channels;
	uint32_t last_number;
	int silent_periods;
	bool backed_up;
};

static bool
is_near(const struct mux *mux)
{
	return mux->hooks->connect == NULL;
}

static void
queue(struct mux *mux, enum frame_type type, uint32_t channel, size_t count)
{
	struct frame frame = { type, .channel = htole32(channel), .count = htole32(count) };

	buf_add(&mux->unsent, &frame, sizeof(frame));
}

/* Channels */

static struct channel *
channel_find(struct mux *mux, uint32_t number)
{
	struct channel *channel;

	LIST_FOREACH (channel, &mux->channels, entry)
		if (channel->number == number)
			break;
	return channel;
}

static void
channel_free(struct channel *channel)
{
	LIST_REMOVE(channel, entry);
	watcher_close(&channel->socket);
	buf_release(&channel->outbox.bytes);
	free(channel);
}

/* A caller that leaves before the end cancels its call, and that must not wait behind its unsent input. */
static bool
channel_is_cancellable(const struct channel *channel)
{
	return is_near(channel->mux) && !channel->got_end;
}

static void
channel_watch(struct channel *channel)
{
	bool reads = !channel->sent_end && channel->credit > 0 && !channel->mux->backed_up;

	watcher_want(&channel->socket,
	    (reads ? EPOLLIN : 0) | (channel->outbox.bytes.len > 0 ? EPOLLOUT : 0) |
		(channel_is_cancellable(channel) ? EPOLLHUP : 0));
}

static void
channel_send_end(struct channel *channel)
{
	if (!channel->sent_end)
		queue(channel->mux, END, channel->number, 0);
	channel->sent_end = true;
}

static void
channel_read(struct channel *channel)
{
	struct buf *unsent = &channel->mux->unsent;
	size_t most = min_size(channel->credit, DATA_MAX);
	char *room = buf_reserve(unsent, sizeof(struct frame) + most);
	ssize_t len = read(channel->socket.fd, room + sizeof(struct frame), most);

	if (len > 0) {
		struct frame frame = { DATA, .channel = htole32(channel->number), .count = htole32(len) };

		memcpy(room, &frame, sizeof(frame));
		unsent->len += sizeof(frame) + len;
		channel->credit -= len;
	} else if (len == 0 || errno != EAGAIN) {
		channel_send_end(channel);
	}
}

/* Give the socket what it takes, say what follows from that, and free the channel if it is over. */
static void
channel_advance(struct channel *channel)
{
	if (outbox_flush(&channel->outbox, channel->socket.fd) < 0) {
		queue(channel->mux, STOP, channel->number, 0);
		channel->sent_stop = true;
	}
	/* Credit only for an empty outbox, which thus never grows past the window. */
	if (channel->outbox.bytes.len == 0) {
		if (channel->got_end && channel->sent_end) {
			channel_free(channel);
			return;
		}
		if (channel->got_end) {
			shutdown(channel->socket.fd, SHUT_WR);
		} else if (channel->uncredited >= MUX_WINDOW / 4 && !channel->sent_stop) {
			queue(channel->mux, CREDIT, channel->number, channel->uncredited);
			channel->uncredited = 0;
		}
	}
	channel_watch(channel);
}

static void
channel_deliver(struct channel *channel, const char *bytes, size_t len)
{
	channel->uncredited += len;
	if (channel->sent_stop)
		return;

	ssize_t sent = channel->outbox.bytes.len > 0 ? 0 : send(channel->socket.fd, bytes, len, MSG_NOSIGNAL);
	size_t taken = sent > 0 ? sent : 0;
	if (taken < len)
		buf_add(&channel->outbox.bytes, bytes + taken, len - taken);
}

static void flush(struct mux *mux);

static void
on_socket(struct watcher *socket, uint32_t events)
{
	struct channel *channel = container_of(socket, struct channel, socket);
	struct mux *mux = channel->mux;

	if ((events & EPOLLHUP) && channel_is_cancellable(channel)) {
		queue(mux, RESET, channel->number, 0);
		channel_free(channel);
	} else {
		if (events != EPOLLOUT && (socket->wanted & EPOLLIN))
			channel_read(channel);
		channel_advance(channel);
	}
	flush(mux);
}

static void
channel_new(struct mux *mux, uint32_t number, int fd)
{
	struct channel *channel = xalloc(sizeof(*channel));

	*channel = (struct channel){ { fd, .ready = on_socket }, .mux = mux, .number = number, .credit = MUX_WINDOW };
	LIST_INSERT_HEAD(&mux->channels, channel, entry);
	channel_watch(channel);
}

/* The stream */

static void
give_up(struct mux *mux, const char *reason)
{
	void (*broken)(const char *reason) = mux->hooks->broken;
	struct channel *channel, *next;

	LIST_FOREACH_SAFE (channel, &mux->channels, entry, next)
		channel_free(channel);
	watcher_want(&mux->in, 0);
	watcher_want(&mux->out, 0);
	watcher_close(&mux->timer);
	stream_close(&mux->stream);
	buf_release(&mux->received);
	buf_release(&mux->unsent);
	free(mux);
	broken(reason);
}

/* The last step of every event, since it may free the mux. */
static void
flush(struct mux *mux)
{
	ssize_t len = mux->unsent.len > 0 ? stream_write(&mux->stream, mux->unsent.data, mux->unsent.len) : 0;
	struct channel *channel;

	if (len < 0 && errno != EAGAIN) {
		give_up(mux, strerror(errno));
		return;
	}
	buf_drop_front(&mux->unsent, len > 0 ? len : 0);
	watcher_want(&mux->out, mux->unsent.len > 0 ? EPOLLOUT : 0);
	if (mux->backed_up != (mux->unsent.len >= BACKED_UP)) {
		mux->backed_up = !mux->backed_up;
		LIST_FOREACH (channel, &mux->channels, entry)
			channel_watch(channel);
	}
}

static bool
accept_open(struct mux *mux, uint32_t number, const char *bytes, size_t len)
{
	char name[MUX_NAME_MAX + 1];

	if (is_near(mux) || len > MUX_NAME_MAX || channel_find(mux, number) != NULL)
		return false;
	snprintf(name, sizeof(name), "%.*s", (int)len, bytes);

	int fd = mux->hooks->connect(name);
	if (fd >= 0)
		channel_new(mux, number, fd);
	else
		queue(mux, RESET, number, 0);
	return true;
}

/* False if the frame is against the rules. */
static bool
accept_frame(struct mux *mux, enum frame_type type, uint32_t number, size_t count, const char *bytes)
{
	struct channel *channel = channel_find(mux, number);

	if (type == OPEN)
		return accept_open(mux, number, bytes, count);
	/* A frame may have crossed the one that ended its channel. */
	if (type == PING || channel == NULL)
		return type <= PING;

	switch (type) {
	case DATA:
		if (channel->got_end || count > MUX_WINDOW - channel->uncredited)
			return false;
		channel_deliver(channel, bytes, count);
		break;
	case CREDIT:
		if (count > MUX_WINDOW - channel->credit)
			return false;
		channel->credit += count;
		break;
	case END:
		channel->got_end = true;
		break;
	case STOP:
		shutdown(channel->socket.fd, SHUT_RD);
		channel_send_end(channel);
		break;
	case RESET:
		channel_free(channel);
		return true;
	default:
		return false;
	}
	channel_advance(channel);
	return true;
}

static bool
accept_whole_frames(struct mux *mux)
{
	struct buf *received = &mux->received;
	struct frame frame;
	size_t used = 0;

	while (received->len - used >= sizeof(frame)) {
		memcpy(&frame, received->data + used, sizeof(frame));

		size_t count = le32toh(frame.count), len = frame.type == OPEN || frame.type == DATA ? count : 0;
		if (len > DATA_MAX)
			return false;
		if (received->len - used < sizeof(frame) + len)
			break;
		if (!accept_frame(
			mux, frame.type, le32toh(frame.channel), count, received->data + used + sizeof(frame)))
			return false;
		used += sizeof(frame) + len;
	}
	buf_drop_front(received, used);
	/* Only a side that sends on credit that it has never read can make this much pile up. */
	return mux->unsent.len < 16 * BACKED_UP;
}

static void
on_readable(struct watcher *in, uint32_t)
{
	struct mux *mux = container_of(in, struct mux, in);
	ssize_t len;

	while ((len = stream_read(&mux->stream, buf_reserve(&mux->received, READ_SIZE), READ_SIZE)) > 0) {
		mux->received.len += len;
		mux->silent_periods = 0;
		if (!accept_whole_frames(mux)) {
			give_up(mux, "the other side broke the rules of the stream");
			return;
		}
		if (mux->stream.read == NULL) /* nothing is buffered out of the loop's sight */
			break;
	}
	if (len > 0 || (len < 0 && errno == EAGAIN))
		flush(mux);
	else
		give_up(mux, len == 0 ? "the stream has ended" : strerror(errno));
}

static void
on_writable(struct watcher *out, uint32_t)
{
	flush(container_of(out, struct mux, out));
}

static void
on_timer(struct watcher *timer, uint32_t)
{
	struct mux *mux = container_of(timer, struct mux, timer);

	if (++mux->silent_periods > SILENT_PERIODS_MAX) {
		give_up(mux, "the other side has fallen silent");
		return;
	}
	watcher_set_timer(timer, PING_PERIOD_S);
	queue(mux, PING, 0, 0);
	flush(mux);
}

struct mux *
mux_start(const struct stream *stream, const struct mux_hooks *hooks)
{
	struct mux *mux = xalloc(sizeof(*mux));

	*mux = (struct mux){ *stream, hooks, .in = { stream->in, .ready = on_readable },
		.out = { stream->out, .ready = on_writable }, .timer = { -1, .ready = on_timer } };
	fcntl(stream->in, F_SETFL, O_NONBLOCK);
	fcntl(stream->out, F_SETFL, O_NONBLOCK);
	watcher_want(&mux->in, EPOLLIN);
	watcher_set_timer(&mux->timer, PING_PERIOD_S);
	if (!is_near(mux)) {
		buf_add_text(&mux->unsent, GREETING);
		watcher_want(&mux->out, EPOLLOUT);
	}
	return mux;
}

void
mux_open(struct mux *mux, int fd, const char *name)
{
	queue(mux, OPEN, ++mux->last_number, strlen(name));
	buf_add_text(&mux->unsent, name);
	channel_new(mux, mux->last_number, fd);
}

bool
mux_is_idle(const struct mux *mux)
{
	return LIST_EMPTY(&mux->channels);
}

/* A byte at a time, so that no frame is taken with it. */
int
mux_await_greeting(struct stream *stream, struct abx_error *err)
{
	int64_t deadline = monotonic_ms() + GREETING_TIMEOUT_MS, left;
	auto_buf struct buf line = { 0 };

	fcntl(stream->in, F_SETFL, O_NONBLOCK);
	for (size_t total = 0; total < CHATTER_MAX && (left = deadline - monotonic_ms()) > 0;) {
		char byte;
		ssize_t len = stream_read(stream, &byte, 1);

		if (len < 0 && errno == EAGAIN) {
			poll(&(struct pollfd){ .fd = stream->in, .events = POLLIN }, 1, (int)left);
			continue;
		}
		if (len <= 0)
			break;
		total++;
		buf_add(&line, &byte, 1);
		if (byte != '\n')
			continue;

		/* A login script may have left its last line unfinished. */
		const char *greeting = strstr(buf_text(&line), GREETING_PREFIX);
		if (greeting != NULL)
			return streq(greeting, GREETING)
			    ? 0
			    : error_set(err, ABX_VERSION, "the sandbox's guest speaks another version of the stream");
		stream_complain(stream, line.data, line.len);
		line.len = 0;
	}
	stream_complain(stream, buf_text(&line), line.len);
	return error_set(err, ABX_CONNECTION, "the sandbox's guest did not answer");
}
