/* The engine's one event loop, and the watches and pending operations that live on it. */
#pragma once

#include <bsd/sys/queue.h>
#include <event2/event.h>
#include <event2/event_struct.h>

#include "epp/js.h"

void loop_init(void);
void loop_run(void);
void loop_break(void);

/*
 * The trace for which the code runs now, or 0.  A watch, a timer and an op each run their function under the cause
 * that set them up.  LOOP_CAUSE holds until the end of its block.
 */
extern uint64_t loop_cause;

#define LOOP_CAUSE(cause) \
	__attribute__((cleanup(loop_restore_cause), unused)) uint64_t outer_cause_ = loop_cause; \
	loop_cause = (cause)

static inline void
loop_restore_cause(const uint64_t *outer)
{
	loop_cause = *outer;
}

typedef void watch_fn(void *arg);

/* A descriptor, a signal or a timer.  It is embedded in its owner, who stops it before going away. */
struct watch {
	struct event event;
	watch_fn *fn;
	void *arg;
	uint64_t cause;
	bool refused; /* by the kernel, for now */
	LIST_ENTRY(watch) among_refused;
};

/* what is EV_READ, EV_WRITE or EV_SIGNAL.  A watch starts off, and repeats while it is on. */
void watch_init(struct watch *watch, int fd, short what, watch_fn *fn, void *arg);
void watch_set(struct watch *watch, bool on);
void watch_stop(struct watch *watch); /* also of one that is all zeroes */

/* Run the function once the events that are ready now have been handled. */
void watch_poke(struct watch *watch);

/* A timer fires once.  Starting it again moves it. */
void timer_init(struct watch *timer, watch_fn *fn, void *arg);
void timer_start(struct watch *timer, int64_t ms);

/* Exactly one of result and err means something: err is NULL on success.  Both are lent until done returns. */
typedef void op_done_fn(json_object *result, const struct abx_error *err, void *arg);

/*
 * A pending operation, embedded in its owner.  done runs once, unless op_cancel comes first; by then the op
 * is idle and may be used again.
 */
struct op {
	op_done_fn *done;
	void *arg;
	void (*detach)(struct op *op); /* set while pending, by whoever will finish it */
	void *finisher;
	uint64_t cause;
	TAILQ_ENTRY(op) entry;
};

void op_begin(struct op *op, op_done_fn *done, void *arg, void (*detach)(struct op *), void *finisher);
void op_finish(struct op *op, json_object *result, const struct abx_error *err);
void op_cancel(struct op *op); /* does nothing to an idle op */

/* Operations that wait for the same thing.  Those added while the queue is being finished wait for next time. */
TAILQ_HEAD(op_queue, op);

void op_queue_add(struct op_queue *queue, struct op *op, op_done_fn *done, void *arg);
void op_queue_finish(struct op_queue *queue, json_object *result, const struct abx_error *err);
