/*
 * abx-guest: commands and files inside a sandbox.  It serves the listening socket on descriptor 3, one call per
 * connection.  It is static, so the sandbox needs nothing of abx, and as PID 1 nothing there can signal it.
 */
#include <err.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "plugins/guest/code.h"
#include "plugins/guest/command.h"
#include "plugins/guest/files.h"
#include "plugins/guest/kernel.h"
#include "plugins/guest/port.h"
#include "plugins/guest/processes.h"
#include "plugins/guest/setup.h"

#define LISTENER_FD 3
#define NO_DESCRIPTORS_REST_US 10000

static const struct {
	const char *name;
	job_fn *run;
	bool blocks;
} methods[] = {
	{ "configure", setup_configure, false },
	{ "exec.pipe", command_exec, false },
	{ "process.list", processes_list, false },
	{ "process.signal", processes_signal, false },
	{ "process.kill", processes_kill, false },
	{ "process.feed", processes_feed, false },
	{ "process.attach", processes_attach, false },
	{ "pty.pipe", command_open_terminal, false },
	{ "pty.resize", processes_resize, false },
	{ "pty.close", processes_hang_up, false },
	{ "port.connect", port_connect, true },
	{ "files.watch", files_watch, true },
	{ "code.run", code_run, false },
	{ "code.context.create", code_create_context, false },
	{ "code.context.list", code_list_contexts, false },
	{ "code.context.restart", code_restart_context, false },
	{ "code.context.delete", code_delete_context, false },
	{ "files.download", files_download, true },
	{ "files.upload", files_upload, true },
	{ "files.pack", files_pack, true },
	{ "files.unpack", files_unpack, true },
	{ "files.walk", files_walk, true },
	{ "files.stat", files_stat, true },
	{ "files.mkdir", files_mkdir, true },
	{ "files.move", files_move, true },
	{ "files.remove", files_remove, true },
};

static int
dispatch(struct job *job, struct abx_error *err)
{
	const char *name;
	auto_json json_object *request = link_receive_request(&job->link, &name, &job->params, err);

	if (request == NULL)
		return -1;
	for (size_t i = 0; i < countof(methods); i++)
		if (streq(methods[i].name, name))
			return methods[i].blocks ? job_fork(job, methods[i].run, err) : methods[i].run(job, err);
	error_set(err, ABX_UNSUPPORTED, "this sandbox's guest has no method %s", name);
	return error_suggest(err, "An older abx made the sandbox. Create a new one.");
}

static void
on_request(struct watcher *connection, uint32_t)
{
	watcher_want(connection, 0);

	struct job job = { .link = { .fd = connection->fd, .cancel_fd = -1 }, .kept_fd = -1 };
	free(connection);
	job_run(&job, dispatch);
	link_close(&job.link);
}

static void
on_connection(struct watcher *listener, uint32_t)
{
	int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd < 0) {
		usleep(NO_DESCRIPTORS_REST_US);
		return;
	}

	struct watcher *connection = xalloc(sizeof(*connection));
	*connection = (struct watcher){ .fd = fd, .ready = on_request };
	watcher_want(connection, EPOLLIN);
}

static void
on_children(struct watcher *signals, uint32_t)
{
	struct signalfd_siginfo info;
	int status;

	if (read(signals->fd, &info, sizeof(info)) < 0)
		return;
	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
		command_child_changed(pid, status);
		kernel_child_changed(pid, status);
	}
}

int
main(void)
{
	static struct watcher listener = { .fd = LISTENER_FD, .ready = on_connection },
			      signals = { .ready = on_children };
	sigset_t child_signal;

	/* The workload may have the guest's uid, and must not trace it or reach its descriptors through /proc. */
	prctl(PR_SET_DUMPABLE, 0);
	prctl(PR_SET_NAME, "abx-guest");
	umask(022);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	sigemptyset(&child_signal);
	sigaddset(&child_signal, SIGCHLD);
	sigprocmask(SIG_SETMASK, &child_signal, NULL);
	if ((signals.fd = signalfd(-1, &child_signal, SFD_NONBLOCK | SFD_CLOEXEC)) < 0)
		err(1, "signalfd");

	poller_init();
	watcher_want(&listener, EPOLLIN);
	watcher_want(&signals, EPOLLIN);
	poller_run();
}
