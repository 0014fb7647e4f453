#include "plugins/guest/container.h"

#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>

#include "epp/text.h"
#include "plugins/guest/proctree.h"

/* In the abstract namespace, which is the container's own and needs no writable folder. */
static const struct sockaddr_un address = { AF_UNIX, "\0abx-guest" };

static timer_t deadline;
static struct buf stopped;
static bool paused;

/* By a signal, so that it works even while the loop waits for a caller.  The workload's own signals are ignored. */
static void
on_signal(int number, siginfo_t *info, void *)
{
	if (number == SIGALRM && info->si_code == SI_TIMER)
		_exit(CONTAINER_EXPIRED_STATUS);
	if (number == SIGTERM && info->si_code == SI_USER && info->si_pid == 0)
		_exit(0);
}

static int
set_deadline(int64_t seconds)
{
	return timer_settime(deadline, 0, &(struct itimerspec){ .it_value.tv_sec = seconds }, NULL);
}

int
container_start(const char *seconds)
{
	struct sigaction action = { .sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART };
	int64_t timeout;

	if (!text_to_int(seconds, &timeout) || timeout < 1)
		errx(2, "the timeout must be a number of seconds");
	sigaction(SIGALRM, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	if (timer_create(CLOCK_BOOTTIME, NULL, &deadline) < 0 || set_deadline(timeout) < 0)
		err(1, "cannot set the deadline");
	prctl(PR_SET_CHILD_SUBREAPER, 1); /* a Pod may have another PID 1 */

	int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (listener < 0 || bind(listener, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(listener, SOMAXCONN) < 0)
		err(1, "cannot listen");

	/* Commands inherit these, and must not write to the container's log. */
	auto_fd int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (dup2(null, fd) < 0)
			err(1, "cannot open /dev/null");
	return listener;
}

int
container_connect(void)
{
	auto_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	return fd < 0 || connect(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 ? -1 : take_fd(&fd);
}

/* A parent outside the PID namespace shows as 0, and nothing that the guest has started can come by one. */
bool
container_admits(int fd)
{
	struct ucred peer;
	struct proc proc;

	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) == 0 &&
	    proctree_read(peer.pid, &proc) && proc.parent == 0;
}

int
container_get(struct job *job, struct abx_error *err)
{
	struct itimerspec left;

	if (timer_gettime(deadline, &left) < 0)
		return error_errno(err, ABX_PROVIDER, "cannot read the sandbox's deadline");
	job->result = js_object(JS_STR("status", paused ? "paused" : "running"),
	    JS_INT("remaining_ms", left.it_value.tv_sec * 1000 + left.it_value.tv_nsec / 1000000));
	return 0;
}

int
container_set_timeout(struct job *job, struct abx_error *err)
{
	int64_t timeout = EPP_LIFETIME_DEFAULT_S;

	if (js_read(job->params, err, JS_FIELD("timeout", &timeout, .min = 1, .max = EPP_LIFETIME_MAX_S)) < 0)
		return -1;
	if (set_deadline(timeout) < 0)
		return error_errno(err, ABX_PROVIDER, "cannot set the sandbox's deadline");
	return container_get(job, err);
}

int
container_pause(struct job *job, struct abx_error *err)
{
	if (!paused && !proctree_stop(getpid(), &stopped)) {
		proctree_continue(&stopped);
		return error_set(err, ABX_EXECUTION, "cannot pause the sandbox: its processes keep forking");
	}
	paused = true;
	return container_get(job, err);
}

int
container_resume(struct job *job, struct abx_error *err)
{
	proctree_continue(&stopped);
	paused = false;
	return container_get(job, err);
}

bool
container_is_paused(void)
{
	return paused;
}
