#include "engine/server/loop.h"

#include <err.h>

#define ASK_AGAIN_MS 20

static struct event_base *base;
static LIST_HEAD(, watch) refused;
uint64_t loop_cause;

void
loop_init(void)
{
	if ((base = event_base_new()) == NULL)
		errx(1, "cannot make an event loop");
}

void
loop_run(void)
{
	event_base_loop(base, EVLOOP_NO_EXIT_ON_EMPTY);
}

void
loop_break(void)
{
	event_base_loopbreak(base);
}

static void
fire(evutil_socket_t, short, void *arg)
{
	struct watch *watch = arg;

	LOOP_CAUSE(watch->cause);
	watch->fn(watch->arg);
}

void
watch_init(struct watch *watch, int fd, short what, watch_fn *fn, void *arg)
{
	watch->fn = fn;
	watch->arg = arg;
	watch->cause = loop_cause;
	watch->refused = false;
	event_assign(&watch->event, base, fd, (short)(what != 0 ? what | EV_PERSIST : 0), fire, watch);
}

/* The kernel may be short of memory or watches.  A watch that was silently off would hang its owner. */
static void
ask_again(void *)
{
	struct watch *watch, *next;

	LIST_FOREACH_SAFE (watch, &refused, among_refused, next)
		watch_set(watch, true);
}

static void
forget_refusal(struct watch *watch)
{
	if (watch->refused)
		LIST_REMOVE(watch, among_refused);
	watch->refused = false;
}

void
watch_set(struct watch *watch, bool on)
{
	static struct watch next_try;

	forget_refusal(watch);
	if (!on) {
		watch_stop(watch);
	} else if (event_add(&watch->event, NULL) < 0) {
		watch->refused = true;
		LIST_INSERT_HEAD(&refused, watch, among_refused);
		if (next_try.fn == NULL)
			timer_init(&next_try, ask_again, NULL);
		timer_start(&next_try, ASK_AGAIN_MS);
	}
}

void
watch_stop(struct watch *watch)
{
	forget_refusal(watch);
	if (watch->fn != NULL)
		event_del(&watch->event);
}

void
watch_poke(struct watch *watch)
{
	event_active(&watch->event, EV_TIMEOUT, 0);
}

void
timer_init(struct watch *timer, watch_fn *fn, void *arg)
{
	watch_init(timer, -1, 0, fn, arg);
}

void
timer_start(struct watch *timer, int64_t ms)
{
	timer->cause = loop_cause;
	event_add(&timer->event, &(struct timeval){ .tv_sec = ms / 1000, .tv_usec = ms % 1000 * 1000 });
}

void
op_begin(struct op *op, op_done_fn *done, void *arg, void (*detach)(struct op *), void *finisher)
{
	*op = (struct op){ .done = done, .arg = arg, .detach = detach, .finisher = finisher, .cause = loop_cause };
}

void
op_finish(struct op *op, json_object *result, const struct abx_error *err)
{
	LOOP_CAUSE(op->cause);
	op->detach = NULL;
	op->finisher = NULL;
	op->done(result, err, op->arg);
}

void
op_cancel(struct op *op)
{
	if (op->detach != NULL)
		take (&op->detach)(op);
	op->finisher = NULL;
}

static void
leave_queue(struct op *op)
{
	TAILQ_REMOVE((struct op_queue *)op->finisher, op, entry);
}

void
op_queue_add(struct op_queue *queue, struct op *op, op_done_fn *done, void *arg)
{
	op_begin(op, done, arg, leave_queue, queue);
	TAILQ_INSERT_TAIL(queue, op, entry);
}

void
op_queue_finish(struct op_queue *queue, json_object *result, const struct abx_error *err)
{
	struct op_queue due = TAILQ_HEAD_INITIALIZER(due);
	struct op *op;

	TAILQ_CONCAT(&due, queue, entry);
	TAILQ_FOREACH (op, &due, entry)
		op->finisher = &due;
	while ((op = TAILQ_FIRST(&due)) != NULL) {
		TAILQ_REMOVE(&due, op, entry);
		op_finish(op, result, err);
	}
}
