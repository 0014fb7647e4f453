#include "cli/e2b/fiber.h"

#include <poll.h>
#include <sys/mman.h>
#include <ucontext.h>

#define STACK_SIZE (256 * KIB)
#define STACK_GUARD (64 * KIB)
#define SPARES_MAX 32

struct fiber {
	LIST_ENTRY(fiber) entry;
	ucontext_t context;
	char *stack;
	watch_fn *run; /* NULL once it has returned */
	void *arg;
	struct watch alarm, ready;
	bool cancelled, shielded;
};

static LIST_HEAD(, fiber) fibers, spares;
static size_t spare_count;
static ucontext_t loop;
static struct fiber *current;
static bool ending;

static void
run_current(void)
{
	for (;;) {
		current->run(current->arg);
		current->run = NULL;
		swapcontext(&current->context, &loop);
	}
}

static void
retire(struct fiber *fiber)
{
	watch_stop(&fiber->alarm);
	LIST_REMOVE(fiber, entry);
	if (spare_count < SPARES_MAX) {
		LIST_INSERT_HEAD(&spares, fiber, entry);
		spare_count++;
	} else {
		munmap(fiber->stack, STACK_SIZE);
		free(fiber);
	}
}

static void
resume(void *arg)
{
	struct fiber *fiber = current = arg;

	watch_stop(&fiber->alarm);
	watch_stop(&fiber->ready);
	swapcontext(&loop, &fiber->context);
	current = NULL;
	if (fiber->run == NULL)
		retire(fiber);
}

static struct fiber *
fiber_new(void)
{
	struct fiber *fiber = xalloc(sizeof(*fiber));
	char *stack = mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);

	fiber->stack = xcheck(stack != MAP_FAILED && mprotect(stack, STACK_GUARD, PROT_NONE) == 0 ? stack : NULL);
	timer_init(&fiber->alarm, resume, fiber);
	getcontext(&fiber->context);
	fiber->context.uc_stack = (stack_t){ .ss_sp = fiber->stack + STACK_GUARD, .ss_size = STACK_SIZE - STACK_GUARD };
	makecontext(&fiber->context, run_current, 0);
	return fiber;
}

struct fiber *
fiber_start(watch_fn *run, void *arg)
{
	struct fiber *fiber = LIST_FIRST(&spares);

	if (fiber != NULL) {
		LIST_REMOVE(fiber, entry);
		spare_count--;
	} else {
		fiber = fiber_new();
	}
	LIST_INSERT_HEAD(&fibers, fiber, entry);
	fiber->run = run;
	fiber->arg = arg;
	fiber->cancelled = false;
	fiber_wake(fiber);
	return fiber;
}

void
fiber_wake(struct fiber *fiber)
{
	if (fiber != NULL)
		watch_poke(&fiber->alarm);
}

void
fiber_cancel(struct fiber *fiber)
{
	if (fiber != NULL)
		fiber->cancelled = true;
	fiber_wake(fiber);
}

void
fiber_shield(bool shielded)
{
	current->shielded = shielded;
}

static bool
must_stop(const struct fiber *fiber)
{
	return ending || (fiber->cancelled && !fiber->shielded);
}

int
fiber_wait(int fd, short events, int ms)
{
	struct fiber *fiber = current;
	short what = (short)((events & POLLIN ? EV_READ : 0) | (events & POLLOUT ? EV_WRITE : 0));

	if (!must_stop(fiber)) {
		if (fd >= 0 && what != 0) {
			watch_init(&fiber->ready, fd, what, resume, fiber);
			watch_set(&fiber->ready, true);
		}
		if (ms != FIBER_FOREVER)
			timer_start(&fiber->alarm, ms);
		swapcontext(&fiber->context, &loop);
	}
	errno = ECANCELED;
	return must_stop(fiber) ? -1 : 0;
}

void
fiber_end_all(void)
{
	ending = true;
	for (struct fiber *fiber; (fiber = LIST_FIRST(&fibers)) != NULL;)
		resume(fiber);
}
