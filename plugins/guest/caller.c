#include "plugins/guest/caller.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "plugins/guest/outbox.h"
#include "plugins/guest/poller.h"

/* Pipes with names, because neither bash nor node can be passed a descriptor. */
#define PIPE_PREFIX "/dev/shm/.abx-"
#define PIPE_NAME_SIZE 17
#define READ_SIZE (64 * KIB)

struct capture {
	struct watcher pipe;
	struct caller *caller;
	char *path;
};

struct caller {
	struct watcher socket;
	struct outbox outbox;
	struct capture captures[2];
	void (*hung_up)(void *arg); /* NULL once answered */
	void *arg;
};

/* Send what can be sent, and read more only when that was all.  A broken link shows as a hang-up. */
static void
pump(struct caller *caller)
{
	outbox_flush(&caller->outbox, caller->socket.fd);

	bool behind = caller->outbox.bytes.len > 0;
	if (!behind && caller->hung_up == NULL) {
		watcher_close(&caller->socket);
		free(caller);
		return;
	}
	watcher_want(&caller->socket, EPOLLRDHUP | (behind ? EPOLLOUT : 0));
	for (int channel = EPP_OUT; channel <= EPP_ERR; channel++)
		watcher_want(&caller->captures[channel].pipe, behind ? 0 : EPOLLIN);
}

static void
on_socket(struct watcher *socket, uint32_t events)
{
	struct caller *caller = container_of(socket, struct caller, socket);
	void (*hung_up)(void *arg) = events != EPOLLOUT ? caller->hung_up : NULL;
	void *arg = caller->arg;

	if (events != EPOLLOUT)
		watcher_close(socket);
	pump(caller);
	if (hung_up != NULL)
		hung_up(arg);
}

static ssize_t
collect(struct capture *capture, size_t most)
{
	struct caller *caller = capture->caller;
	char block[READ_SIZE];
	ssize_t len = read(capture->pipe.fd, block, min_size(most, sizeof(block)));

	if (len > 0)
		link_queue(&caller->outbox.bytes, (enum link_type)(capture - caller->captures), block, len);
	return len;
}

/* Only what is there now: a background job may write for ever. */
static void
collect_waiting(struct capture *capture)
{
	int left = 0;

	if (capture->pipe.fd >= 0)
		ioctl(capture->pipe.fd, FIONREAD, &left);
	for (ssize_t len; left > 0 && (len = collect(capture, left)) > 0;)
		left -= (int)len;
}

static void
on_output(struct watcher *pipe, uint32_t)
{
	struct capture *capture = container_of(pipe, struct capture, pipe);

	if (collect(capture, READ_SIZE) == 0)
		watcher_close(pipe);
	pump(capture->caller);
}

struct caller *
caller_new(struct job *job, void (*hung_up)(void *arg), void *arg)
{
	struct caller *caller = xalloc(sizeof(*caller));

	caller->socket = (struct watcher){ .fd = take_fd(&job->link.fd), .ready = on_socket };
	caller->hung_up = hung_up;
	caller->arg = arg;
	for (int channel = EPP_OUT; channel <= EPP_ERR; channel++)
		caller->captures[channel] = (struct capture){ { .fd = -1, .ready = on_output }, .caller = caller };
	pump(caller);
	return caller;
}

int
caller_capture(struct caller *caller, const struct user *user, const char *ret_paths[2], struct abx_error *err)
{
	for (int channel = EPP_OUT; channel <= EPP_ERR; channel++) {
		struct capture *capture = &caller->captures[channel];
		char name[PIPE_NAME_SIZE];

		random_name(name, sizeof(name));
		ret_paths[channel] = capture->path = xformat(PIPE_PREFIX "%s", name);
		if (mkfifo(capture->path, 0600) < 0 ||
		    (capture->pipe.fd = open(capture->path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC)) < 0 ||
		    fchown(capture->pipe.fd, user->uid, user->gid) < 0)
			return error_errno(err, ABX_EXECUTION, "cannot make the pipe %s", capture->path);
	}
	pump(caller);
	return 0;
}

void
caller_note(struct caller *caller, const char *text)
{
	collect_waiting(&caller->captures[EPP_ERR]);
	link_queue(&caller->outbox.bytes, LINK_ERR, text, strlen(text));
	pump(caller);
}

void
caller_answer(struct caller *caller, json_object *result, const struct abx_error *err)
{
	auto_json json_object *answer = link_make_answer(result, err);
	size_t len;
	const char *text = js_print(answer, &len);

	collect_waiting(&caller->captures[EPP_OUT]);
	collect_waiting(&caller->captures[EPP_ERR]);
	link_queue(&caller->outbox.bytes, LINK_ANSWER, text, len);
	outbox_flush(&caller->outbox, caller->socket.fd); /* the clean-up need not delay it */
	for (int channel = EPP_OUT; channel <= EPP_ERR; channel++) {
		struct capture *capture = &caller->captures[channel];
		char byte;

		if (capture->path != NULL)
			unlink(capture->path);
		free_at(&capture->path);
		/* A named pipe that nobody ever opened for writing would never report its end. */
		if (capture->pipe.fd >= 0 && read(capture->pipe.fd, &byte, 1) == 0)
			watcher_close(&capture->pipe);
		watcher_abandon(&capture->pipe);
	}
	caller->hung_up = NULL;
	pump(caller);
}
