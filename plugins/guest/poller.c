#include "plugins/guest/poller.h"

#include <err.h>
#include <sys/timerfd.h>

#define NO_ROOM_REST_US 10000

static int epoll_fd;

void
poller_init(void)
{
	if ((epoll_fd = epoll_create1(EPOLL_CLOEXEC)) < 0)
		err(1, "epoll");
}

void
poller_run(void)
{
	for (;;) {
		struct epoll_event event;

		if (epoll_wait(epoll_fd, &event, 1, -1) == 1)
			((struct watcher *)event.data.ptr)->ready(event.data.ptr, event.events);
	}
}

void
watcher_want(struct watcher *watcher, uint32_t events)
{
	int change = watcher->wanted == 0 ? EPOLL_CTL_ADD : events == 0 ? EPOLL_CTL_DEL : EPOLL_CTL_MOD;
	struct epoll_event event = { .events = events, .data.ptr = watcher };

	if (watcher->fd < 0 || events == watcher->wanted)
		return;
	/* Unwatched, a call would hang for good.  The kernel's room for watches is shared by all of a user's programs.
	 */
	while (epoll_ctl(epoll_fd, change, watcher->fd, &event) < 0 && (errno == ENOSPC || errno == ENOMEM))
		usleep(NO_ROOM_REST_US);
	watcher->wanted = events;
}

void
watcher_close(struct watcher *watcher)
{
	/* Closing alone would leave it watched while a new child still has a copy. */
	watcher_want(watcher, 0);
	close_at(&watcher->fd);
}

int
watcher_set_timer(struct watcher *watcher, int64_t seconds)
{
	if (watcher->fd < 0 && (watcher->fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) < 0)
		return -1;
	watcher_want(watcher, EPOLLIN);
	return timerfd_settime(watcher->fd, 0, &(struct itimerspec){ .it_value.tv_sec = seconds }, NULL);
}

static void
discard_output(struct watcher *pipe, uint32_t)
{
	char block[16 * KIB];

	if (read(pipe->fd, block, sizeof(block)) == 0) {
		watcher_close(pipe);
		free(pipe);
	}
}

void
watcher_abandon(struct watcher *pipe)
{
	if (pipe->fd < 0)
		return;
	watcher_want(pipe, 0);

	struct watcher *drain = xalloc(sizeof(*drain));
	*drain = (struct watcher){ .fd = take_fd(&pipe->fd), .ready = discard_output };
	watcher_want(drain, EPOLLIN);
}
