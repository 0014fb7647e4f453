/*
 * Stopping early, in good order.  SIGINT, SIGTERM and SIGHUP make the main thread's waits fail, so that it cleans
 * up on its way out; a worker's waits fail in the same way when it is told to stop.
 */
#pragma once

#include <pthread.h>

#include "epp/buf.h"
#include "epp/error.h"

void interrupt_init(void);

/* Die of the signal that came, if one did; from here on a signal is fatal at once. */
void interrupt_finish(void);
void interrupt_die_of(int number);

/* Readable once the calling thread should stop. */
int interrupt_fd(void);

/* Wait that long, and say whether the calling thread should stop. */
bool interrupt_wait(int ms);

/* -1 if the calling thread should stop. */
int interrupt_check(struct abx_error *err);

/* Set by a process whose tasks share one thread.  It then does the waiting of interrupt_await. */
extern int (*interrupt_waiter)(int fd, short events, int ms);

/* Wait for poll's events on fd, or for ms unless that is -1.  It fails with ECANCELED when the caller should stop. */
int interrupt_await(int fd, short events, int ms);

/* read and write_all for a descriptor that may block.  They fail with ECANCELED when the thread should stop. */
ssize_t interruptible_read(int fd, void *bytes, size_t capacity);
int interruptible_write(int fd, const void *bytes, size_t len);

/* One such read, onto the end of a buffer. */
ssize_t interruptible_append(int fd, struct buf *buf);

struct worker {
	void (*work)(void *arg);
	void *arg;
	pthread_t thread;
	int stop_fd;
};

int worker_start(struct worker *worker, void (*work)(void *arg), void *arg, struct abx_error *err);

/* Tell it to stop, without waiting. */
void worker_interrupt(struct worker *worker);

/* Tell it to stop and wait for it.  A zeroed worker is left alone. */
void worker_stop(struct worker *worker);
