/* The plugin's half of the byte-pipe protocol in doc/epp.md. */
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "epp/call.h"

struct pipes {
	int fds[EPP_CHANNEL_COUNT];
	int64_t bytes[EPP_CHANNEL_COUNT];
};

static int
pipes_open(struct call *call, json_object *info, struct abx_error *err)
{
	struct pipes *pipes = call->carried;
	json_object *paths = js_get(call->public.params, "pipes");

	for (int channel = 0; channel < EPP_CHANNEL_COUNT; channel++) {
		const char *path = js_as_string(js_get(paths, epp_channel_names[channel]));
		int access = channel == EPP_IN ? O_RDONLY : O_WRONLY;

		if (path != NULL && (pipes->fds[channel] = open(path, access | O_NONBLOCK | O_CLOEXEC)) < 0)
			return error_errno(err, ABX_PROVIDER, "cannot open the pipe %s", path);
	}

	json_object *params = js_copy(info);
	js_set(params, JS_INT("id", call->id));
	serve_notify("$/opened", params);
	return 0;
}

static int
pipes_write(struct call *call, enum epp_channel channel, const char *bytes, size_t len, struct abx_error *err)
{
	struct pipes *pipes = call->carried;

	if (write_all_unless(pipes->fds[channel], bytes, len, call->public.cancel_fd) < 0)
		return error_errno(err, ABX_PROVIDER, "cannot write to the pipe \"%s\"", epp_channel_names[channel]);
	pipes->bytes[channel] += (int64_t)len;
	return 0;
}

static ssize_t
pipes_splice(struct call *call, enum epp_channel channel, int fd, size_t len)
{
	struct pipes *pipes = call->carried;
	int from = channel == EPP_IN ? pipes->fds[channel] : fd, to = channel == EPP_IN ? fd : pipes->fds[channel];
	int cancel_fd = call->public.cancel_fd;
	ssize_t moved;

	while ((moved = splice(from, NULL, to, NULL, len, SPLICE_F_NONBLOCK)) < 0)
		if (errno != EAGAIN || await_fd(from, POLLIN, cancel_fd) < 0 || await_fd(to, POLLOUT, cancel_fd) < 0)
			return -1;
	pipes->bytes[channel] += moved;
	return moved;
}

static size_t
pipes_waiting(struct call *call)
{
	struct pipes *pipes = call->carried;
	int len = 0;

	if (await_fd(pipes->fds[EPP_IN], POLLIN, call->public.cancel_fd) == 0)
		ioctl(pipes->fds[EPP_IN], FIONREAD, &len);
	return len;
}

static ssize_t
pipes_read(struct call *call, char *bytes, size_t capacity, struct abx_error *err)
{
	struct pipes *pipes = call->carried;
	ssize_t n = read_unless(pipes->fds[EPP_IN], bytes, capacity, call->public.cancel_fd);

	if (n < 0)
		return error_errno(err, ABX_PROVIDER, "cannot read from the pipe");
	pipes->bytes[EPP_IN] += n;
	if (n > 0)
		return n;

	/* End-of-file also comes when the host gives up, so only $/sent says that the input is whole. */
	if (await_fd(call->sent_fd, POLLIN, call->public.cancel_fd) < 0)
		return error_errno(err, ABX_PROVIDER, "the input is not whole");
	if (call->sent != pipes->bytes[EPP_IN])
		return error_set(err, ABX_PROTOCOL, "the host sent %" PRId64 " bytes, but %" PRId64 " arrived",
		    (int64_t)call->sent, pipes->bytes[EPP_IN]);
	return 0;
}

int
pipes_run(struct call *call, const struct epp_method *method, struct abx_error *err)
{
	static const struct carrier carrier = { pipes_open, pipes_write, pipes_read, .splice = pipes_splice,
		.waiting = pipes_waiting };
	struct pipes pipes = { .fds = { -1, -1, -1 } };

	if (!js_has(call->public.params, "pipes"))
		return method->run(&call->public, err);

	call->carrier = &carrier;
	call->carried = &pipes;
	int status = method->run(&call->public, err);
	call->carried = NULL;

	json_object *counts = js_object(JS_BOOL("closed", true));
	for (int channel = 0; channel < EPP_CHANNEL_COUNT; channel++) {
		if (pipes.fds[channel] >= 0)
			js_set(counts, JS_INT(epp_channel_names[channel], pipes.bytes[channel]));
		close_at(&pipes.fds[channel]);
	}
	call->public.result = js_set_members(call->public.result, JS_MEMBERS(JS_OWN("bytes", counts)));
	return status;
}
