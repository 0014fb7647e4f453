#include "plugins/guest/reaper.h"

#include <bsd/sys/queue.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "plugins/guest/poller.h"
#include "plugins/guest/proctree.h"

/* What a reaper tells the guest: a command's end, and then, with pid 0, that it is free. */
struct news {
	pid_t pid;
	int status;
};

struct reaper {
	struct watcher socket;
	LIST_ENTRY(reaper) entry;
	pid_t pid;
	bool doomed;
};

union order_control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(struct order))];
};

/* Descriptors travel only beside a byte. */
#define ORDER_MESSAGE(control) \
	{ \
		.msg_iov = &(struct iovec){ &(char){ 0 }, 1 }, .msg_iovlen = 1, .msg_control = (control), \
		.msg_controllen = sizeof(*(control)) \
	}

static LIST_HEAD(, reaper) reapers;
static struct reaper *idle;
static void (*on_change)(pid_t pid, int status);

static int
send_order(int socket, const struct order *order)
{
	union order_control control = { { CMSG_LEN(sizeof(*order)), SOL_SOCKET, SCM_RIGHTS } };
	struct msghdr message = ORDER_MESSAGE(&control);

	memcpy(CMSG_DATA(&control.header), order, sizeof(*order));
	return (int)sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static bool
receive_order(int socket, struct order *ret_order)
{
	union order_control control = { 0 };
	struct msghdr message = ORDER_MESSAGE(&control);

	if (TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC)) < 0 ||
	    control.header.cmsg_len != CMSG_LEN(sizeof(*ret_order)))
		return false;
	memcpy(ret_order, CMSG_DATA(&control.header), sizeof(*ret_order));
	return true;
}

/* The status is told before the command is reaped: if the reaper is killed, the guest learns it one way or the other.
 */
static bool
see_through(pid_t command, int socket)
{
	siginfo_t ended = { 0 };

	while (waitid(P_ALL, 0, &ended, WEXITED | WNOWAIT) == 0 && ended.si_pid != command)
		waitpid(ended.si_pid, NULL, 0);

	struct news news = { command, ended.si_code == CLD_EXITED ? W_EXITCODE(ended.si_status, 0) : ended.si_status };
	if (ended.si_pid != command || write_all(socket, &news, sizeof(news)) < 0)
		return false;

	pid_t reaped;
	while ((reaped = waitpid(-1, NULL, WNOHANG | __WALL)) > 0)
		continue;
	return reaped < 0 && errno == ECHILD && write_all(socket, &(struct news){ 0 }, sizeof(news)) == 0;
}

static _Noreturn void
be_reaper(int socket, const struct order *first)
{
	struct order order = first != NULL ? *first : (struct order){ { -1, -1, -1 }, -1, -1 };
	sigset_t all;
	pid_t command;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	signal(SIGPIPE, SIG_DFL);
	signal(SIGXFSZ, SIG_DFL);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	close_all_but(socket, order.stdio[0], order.stdio[1], order.stdio[2], order.text, order.report);
	while ((order.text >= 0 || receive_order(socket, &order)) && (command = launch_carry_out(&order)) > 0 &&
	    see_through(command, socket))
		continue;
	_exit(0);
}

/* Without its socket, a reaper that is idle exits. */
static void
dismiss(struct reaper *reaper)
{
	if (reaper != NULL)
		watcher_close(&reaper->socket);
	if (reaper == idle)
		idle = NULL;
}

static bool
hear(struct reaper *reaper)
{
	struct news news;
	ssize_t len = recv(reaper->socket.fd, &news, sizeof(news), MSG_DONTWAIT);

	if (len == sizeof(news) && news.pid != 0)
		on_change(news.pid, news.status);
	else if (len == sizeof(news) && idle == NULL && !reaper->doomed)
		idle = reaper;
	else if (len >= 0 || errno == ECONNRESET)
		dismiss(reaper);
	return len > 0;
}

static void
on_news(struct watcher *socket, uint32_t)
{
	hear(container_of(socket, struct reaper, socket));
}

static struct reaper *
fork_reaper(const struct order *first)
{
	auto_free struct reaper *reaper = xalloc(sizeof(*reaper));
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return NULL;

	auto_fd int ours = ends[0], theirs = ends[1];
	if ((reaper->pid = fork()) < 0)
		return NULL;
	if (reaper->pid == 0)
		be_reaper(theirs, first);
	reaper->socket = (struct watcher){ .fd = take_fd(&ours), .ready = on_news };
	watcher_want(&reaper->socket, EPOLLIN);
	LIST_INSERT_HEAD(&reapers, reaper, entry);
	return take(&reaper);
}

void
reaper_init(void (*changed)(pid_t pid, int status))
{
	on_change = changed;
	idle = fork_reaper(NULL);
}

static struct reaper *
find(pid_t pid)
{
	struct reaper *reaper;

	LIST_FOREACH (reaper, &reapers, entry)
		if (reaper->pid == pid)
			break;
	return reaper;
}

void
reaper_child_changed(pid_t pid, int status)
{
	auto_free struct reaper *reaper = find(pid);

	if (WIFSTOPPED(status)) {
		if (take(&reaper) != NULL)
			kill(pid, SIGCONT);
		return;
	}
	if (reaper != NULL) {
		while (hear(reaper))
			continue;
		dismiss(reaper);
		LIST_REMOVE(reaper, entry);
		/* Whatever killed one may have killed the other, which must not take an order with it. */
		if (WIFSIGNALED(status))
			dismiss(idle);
	}
	on_change(pid, status);
}

static struct reaper *
place_order(const struct order *order)
{
	if (idle != NULL && send_order(idle->socket.fd, order) > 0)
		return take(&idle);
	dismiss(idle);
	return fork_reaper(order);
}

pid_t
reaper_start(const struct launch *launch, int *ret_report_fd)
{
	struct order order;
	struct reaper *reaper = launch_write_order(launch, &order, ret_report_fd) < 0 ? NULL : place_order(&order);

	close_at(&order.text);
	close_at(&order.report);
	return reaper != NULL ? reaper->pid : -1;
}

int
reaper_exit_code(int status)
{
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

static void
kill_process(const struct proc *proc, void *)
{
	/* A group dies at one stroke, however fast its members fork. */
	if (proc->group > 1 && proc->group != getpgrp())
		kill(-proc->group, SIGKILL);
	kill(proc->pid, SIGKILL);
}

void
reaper_kill_tree(pid_t reaper, pid_t command)
{
	pid_t root = reaper > 0 ? reaper : command;

	if (find(reaper) != NULL)
		find(reaper)->doomed = true;
	/* Stopped, it still adopts orphans but reaps none; the zombies then use up the slots that a fork bomb needs. */
	kill(root, SIGSTOP);
	proctree_visit(root, kill_process, NULL);
	kill(-command, SIGKILL);
	kill(root, SIGKILL);
}
