/*
 * abx-guest: commands and files inside a sandbox, one call per connection.  It is static, so the sandbox needs nothing
 * of abx, and as PID 1 nothing there can signal it.
 *
 *     abx-guest                    serve the listening socket on descriptor 3, for a keeper
 *     abx-guest fence|addresses    limit a container's network: fence.h
 *     abx-guest main SECONDS       serve as a container's main process: container.h
 *     abx-guest bridge [FOLDER]    carry connections to a guest over stdin and stdout: bridge.h
 *     abx-guest probe TARGET...    say whether the network is closed: probe.h
 */
#include <err.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "plugins/guest/bridge.h"
#include "plugins/guest/code.h"
#include "plugins/guest/command.h"
#include "plugins/guest/container.h"
#include "plugins/guest/fence.h"
#include "plugins/guest/files.h"
#include "plugins/guest/kernel.h"
#include "plugins/guest/port.h"
#include "plugins/guest/probe.h"
#include "plugins/guest/processes.h"
#include "plugins/guest/reaper.h"

#define LISTENER_FD 3

static bool in_container;

static const struct {
	const char *name;
	job_fn *run;
	bool blocks;
} methods[] = {
	{ "configure", setup_configure, false },
	{ "sandbox.get", container_get, false },
	{ "sandbox.set_timeout", container_set_timeout, false },
	{ "sandbox.pause", container_pause, false },
	{ "sandbox.resume", container_resume, false },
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

	bool is_lifecycle = has_prefix(name, "sandbox.");
	if (container_is_paused() && !is_lifecycle) {
		error_set(err, ABX_BAD_VALUE, "the sandbox is paused");
		return error_suggest(err, "Resume it first, with `abx sandbox resume`.");
	}
	for (size_t i = 0; i < countof(methods); i++)
		if (streq(methods[i].name, name) && (in_container || !is_lifecycle))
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
	auto_fd int fd = link_accept(listener->fd);

	if (fd < 0 || (in_container && !container_admits(fd)))
		return;

	struct watcher *connection = xalloc(sizeof(*connection));
	*connection = (struct watcher){ .fd = take_fd(&fd), .ready = on_request };
	watcher_want(connection, EPOLLIN);
}

static void
on_exit_of(pid_t pid, int status)
{
	command_child_exited(pid, status);
	kernel_child_exited(pid, status);
}

static void
on_children(struct watcher *signals, uint32_t)
{
	struct signalfd_siginfo info;
	int status;

	if (read(signals->fd, &info, sizeof(info)) < 0)
		return;
	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;)
		reaper_child_changed(pid, status);
}

int
main(int argc, char **argv)
{
	static struct watcher listener = { .fd = LISTENER_FD, .ready = on_connection },
			      signals = { .ready = on_children };
	sigset_t child_signal;

	/* The workload may have the guest's uid, and must not trace it or reach its descriptors through /proc. */
	prctl(PR_SET_DUMPABLE, 0);
	prctl(PR_SET_NAME, "abx-guest");
	umask(022);
	/* Commands would inherit whatever the starter ignores. */
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	if (argc == 2 && streq(argv[1], "addresses"))
		fence_print_addresses();
	if (argc == 5 && streq(argv[1], "fence"))
		fence_run(argv[2], argv[3], argv[4]);
	if ((argc == 2 || argc == 3) && streq(argv[1], "bridge"))
		bridge_run(argv[2]);
	if (argc > 2 && streq(argv[1], "probe"))
		probe_run(argv + 2, argc - 2);
	if ((in_container = argc == 3 && streq(argv[1], "main")))
		listener.fd = container_start(argv[2]);
	else if (argc > 1)
		errx(2, "usage: abx-guest [main SECONDS | bridge [FOLDER] | probe ADDRESS PORT...]");

	sigemptyset(&child_signal);
	sigaddset(&child_signal, SIGCHLD);
	sigprocmask(SIG_SETMASK, &child_signal, NULL);
	if ((signals.fd = signalfd(-1, &child_signal, SFD_NONBLOCK | SFD_CLOEXEC)) < 0)
		err(1, "signalfd");

	poller_init();
	reaper_init(on_exit_of);
	watcher_want(&listener, EPOLLIN);
	watcher_want(&signals, EPOLLIN);
	poller_run();
}
