#include "cli/interrupt.h"

#include <err.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

/* timeout(1) and a closing terminal both signal twice at once; only a later signal means "skip the clean-up". */
#define INSIST_AFTER_MS 1000
#define WAKE_WORKER SIGURG
#define READ_SIZE (64 * KIB)

static const int stop_signals[] = { SIGINT, SIGTERM, SIGHUP };

static _Thread_local int stop_fd = -1;
static volatile sig_atomic_t caught;
static _Atomic int64_t caught_at_ms;
int (*interrupt_waiter)(int fd, short events, int ms);

void
interrupt_die_of(int number)
{
	signal(number, SIG_DFL);
	raise(number);
}

static void
on_stop_signal(int number)
{
	int saved = errno;

	if (caught == 0) {
		caught = number;
		caught_at_ms = monotonic_ms();
		eventfd_write(stop_fd, 1);
		alarm(1); /* breaks a blocking call that was just about to begin */
	} else if (monotonic_ms() - caught_at_ms > INSIST_AFTER_MS) {
		interrupt_die_of(number);
	}
	errno = saved;
}

static void
on_wake(int)
{
}

/* Without SA_RESTART, so that a blocked read or write returns. */
static void
handle(int number, void (*handler)(int))
{
	struct sigaction action = { .sa_handler = handler };

	sigfillset(&action.sa_mask);
	sigaction(number, &action, NULL);
}

static void
handle_stop_signals(void (*handler)(int))
{
	for (size_t i = 0; i < countof(stop_signals); i++) {
		struct sigaction old;

		/* What nohup has ignored stays ignored. */
		if (sigaction(stop_signals[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
			handle(stop_signals[i], handler);
	}
}

void
interrupt_init(void)
{
	if ((stop_fd = eventfd(0, EFD_CLOEXEC)) < 0)
		err(1, "eventfd");
	handle_stop_signals(on_stop_signal);
	handle(SIGALRM, on_wake);
	handle(WAKE_WORKER, on_wake);
	handle(SIGPIPE, SIG_IGN);
}

void
interrupt_finish(void)
{
	handle_stop_signals(SIG_DFL);
	handle(SIGPIPE, SIG_DFL);
	if (caught != 0)
		interrupt_die_of(caught);
}

int
interrupt_fd(void)
{
	return stop_fd;
}

bool
interrupt_wait(int ms)
{
	return TEMP_FAILURE_RETRY(poll(&(struct pollfd){ .fd = stop_fd, .events = POLLIN }, 1, ms)) > 0;
}

int
interrupt_check(struct abx_error *err)
{
	return interrupt_wait(0) ? error_set(err, ABX_INTERNAL, "interrupted") : 0;
}

int
interrupt_await(int fd, short events, int ms)
{
	struct pollfd waits[] = { { .fd = stop_fd, .events = POLLIN }, { .fd = fd, .events = events } };

	if (interrupt_waiter != NULL)
		return interrupt_waiter(fd, events, ms);
	if (TEMP_FAILURE_RETRY(poll(waits, countof(waits), ms)) < 0)
		return -1;
	errno = ECANCELED;
	return waits[0].revents != 0 ? -1 : 0;
}

ssize_t
interruptible_read(int fd, void *bytes, size_t capacity)
{
	while (interrupt_await(fd, POLLIN, -1) == 0) {
		ssize_t n = read(fd, bytes, capacity);

		if (n >= 0 || (errno != EINTR && errno != EAGAIN))
			return n;
	}
	return -1;
}

ssize_t
interruptible_append(int fd, struct buf *buf)
{
	ssize_t len = interruptible_read(fd, buf_reserve(buf, READ_SIZE), READ_SIZE);

	if (len > 0)
		buf->len += len;
	return len;
}

int
interruptible_write(int fd, const void *bytes, size_t len)
{
	for (size_t done = 0; done < len;) {
		if (interrupt_await(fd, POLLOUT, -1) < 0)
			return -1;

		ssize_t n = write(fd, (const char *)bytes + done, len - done);
		if (n >= 0)
			done += n;
		else if (errno != EINTR && errno != EAGAIN)
			return -1;
	}
	return 0;
}

static void *
worker_main(void *arg)
{
	struct worker *worker = arg;

	stop_fd = worker->stop_fd;
	worker->work(worker->arg);
	return NULL;
}

int
worker_start(struct worker *worker, void (*work)(void *arg), void *arg, struct abx_error *err)
{
	pthread_attr_t attributes;
	sigset_t blocked;

	*worker = (struct worker){ .work = work, .arg = arg, .stop_fd = eventfd(0, EFD_CLOEXEC) };
	if (worker->stop_fd >= 0) {
		sigfillset(&blocked);
		sigdelset(&blocked, WAKE_WORKER);
		pthread_attr_init(&attributes);
		pthread_attr_setsigmask_np(&attributes, &blocked);
		errno = pthread_create(&worker->thread, &attributes, worker_main, worker);
		pthread_attr_destroy(&attributes);
		if (errno == 0)
			return 0;
	}
	close_at(&worker->stop_fd);
	worker->work = NULL;
	return error_errno(err, ABX_INTERNAL, "cannot start a thread");
}

void
worker_interrupt(struct worker *worker)
{
	if (worker->work == NULL)
		return;
	eventfd_write(worker->stop_fd, 1);
	pthread_kill(worker->thread, WAKE_WORKER);
}

void
worker_stop(struct worker *worker)
{
	if (worker->work == NULL)
		return;
	worker_interrupt(worker);
	pthread_join(worker->thread, NULL);
	close_at(&worker->stop_fd);
	worker->work = NULL;
}
