/* The parsers of what a sandbox sends.  The linker's --wrap puts the input in place of their event loop and network. */
#include <sys/socket.h>

#include "epp/call.h"
#include "plugins/envd/connect.h"
#include "plugins/guest/mux.h"
#include "plugins/guest/poller.h"
#include "plugins/guest/relay.h"
#include "tests/fuzz/fuzz.h"

void __wrap_watcher_want(struct watcher *watcher, uint32_t events);
int __wrap_cloud_await(struct cloud_stream *stream, int64_t deadline_ms, struct abx_error *err);
ssize_t __wrap_cloud_read(struct cloud_stream *stream, const void **ret_bytes, struct abx_error *err);

/* A socket from which the bytes come, and then the end.  *ret_other takes what is sent to it. */
static int
socket_with(const char *bytes, size_t len, int *ret_other)
{
	int ends[2];

	require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
	require(write_all(ends[1], bytes, len) == 0 && shutdown(ends[1], SHUT_WR) == 0);
	*ret_other = ends[1];
	return ends[0];
}

static int
open_nothing(struct call *, json_object *, struct abx_error *)
{
	return 0;
}

static int
discard(struct call *, enum epp_channel channel, const char *, size_t, struct abx_error *)
{
	require(channel == EPP_OUT || channel == EPP_ERR);
	return 0;
}

void
fuzz_guest_frames(const char *bytes, size_t len)
{
	static const struct carrier carrier = { .open = open_nothing, .write = discard };
	struct call call = { .public = { .method = "exec.pipe", .cancel_fd = -1 }, .carrier = &carrier };
	struct relay_progress progress = { 0 };
	struct abx_error err;
	auto_fd int guest = -1;
	auto_link struct link link = { .fd = socket_with(bytes, len, &guest), .cancel_fd = -1 };
	int status = len % 2 == 0 ? relay_call(&link, &call.public, &err)
				  : relay_resumable(&link, &call.public, &progress, &err);

	require(status == 0 ? call.public.result != NULL : err.code < ABX_CODE_COUNT);
	js_release(&call.public.result);
}

static struct {
	int fd;
	struct watcher *watcher;
	bool broken;
} input;

void
__wrap_watcher_want(struct watcher *watcher, uint32_t)
{
	if (watcher->fd == input.fd)
		input.watcher = watcher;
}

static int
connect_to_nobody(const char *name)
{
	auto_fd int other = -1;

	require(strlen(name) <= MUX_NAME_MAX);
	return name[0] == 'x' ? -1 : socket_with("", 0, &other);
}

static void
note_break(const char *)
{
	input.broken = true;
}

void
fuzz_mux_frames(const char *bytes, size_t len)
{
	static const struct mux_hooks hooks = { connect_to_nobody, note_break };
	auto_fd int other = -1;

	input.fd = socket_with(bytes, len, &other);
	input.broken = false;
	mux_start(&(struct stream){ .in = input.fd, .out = dup(input.fd) }, &hooks);
	while (!input.broken)
		input.watcher->ready(input.watcher, EPOLLIN);
}

static struct js_bytes unread;

int
__wrap_cloud_await(struct cloud_stream *, int64_t, struct abx_error *)
{
	return 1;
}

/* In pieces whose sizes the input decides. */
ssize_t
__wrap_cloud_read(struct cloud_stream *, const void **ret_bytes, struct abx_error *)
{
	size_t len = min_size(unread.len, 1 + (unsigned char)unread.data[0] % 32);

	*ret_bytes = unread.data;
	unread = (struct js_bytes){ unread.data + len, unread.len - len };
	return (ssize_t)len;
}

void
fuzz_envelopes(const char *bytes, size_t len)
{
	struct connect_stream stream = { .about_files = len % 2 == 0 };
	json_object *message = NULL;
	enum connect_outcome outcome;
	struct abx_error err;

	unread = (struct js_bytes){ bytes, len };
	while ((outcome = connect_next(&stream, CONNECT_NO_DEADLINE, &message, &err)) == CONNECT_MESSAGE)
		js_release(&message);
	require(outcome == CONNECT_FAILED || memchr(bytes, 0x02, len) != NULL);
	buf_release(&stream.pending);
}
