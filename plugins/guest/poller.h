/* The guest's event loop.  It hands out one event at a time, so a handler may free any watcher. */
#pragma once

#include <sys/epoll.h>

#include "epp/util.h"

struct watcher {
	int fd; /* owned; -1 for none */
	void (*ready)(struct watcher *watcher, uint32_t events);
	uint32_t wanted;
};

void poller_init(void);
_Noreturn void poller_run(void);

/* 0 stops watching, for a hang-up too. */
void watcher_want(struct watcher *watcher, uint32_t events);
void watcher_close(struct watcher *watcher);

/* Give up a pipe that a background job may hold and write on, which must neither block it nor kill it. */
void watcher_abandon(struct watcher *pipe);

/* Make the watcher a timer that fires once, after seconds.  -1 with errno set on failure. */
int watcher_set_timer(struct watcher *watcher, int64_t seconds);
