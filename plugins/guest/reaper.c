#include "plugins/guest/reaper.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "plugins/guest/proctree.h"

#define CHANNEL_FD 3
#define REPORT_FD 4
#define STATUS_NOT_EXECUTABLE 126
#define STATUS_NOT_FOUND 127

static void
set_environment(const struct launch *launch)
{
	clearenv();
	setenv("HOME", launch->user.home, true);
	setenv("USER", launch->user.name, true);
	setenv("LOGNAME", launch->user.name, true);
	if (launch->on_terminal)
		setenv("TERM", "xterm-256color", true);
	js_foreach_member (variable, setup.envs)
		setenv(variable.key, js_as_string(variable.value), true);
	js_foreach_member (variable, launch->env)
		setenv(variable.key, js_as_string(variable.value), true);
}

static int
prepare(const struct launch *launch, struct abx_error *err)
{
	const char *home = setup_start_folder(&launch->user);

	if (setup_become(&launch->user, err) < 0)
		return -1;
	/* A sandbox that has lost its home is still usable, from the root. */
	if (chdir(home) < 0 && (errno == ENOMEM || errno == EIO || chdir("/") < 0))
		return error_file(err, "cannot enter %s", home);
	if (is_set(launch->cwd) && chdir(launch->cwd) < 0)
		return error_file(err, "cannot enter \"cwd\" %s", launch->cwd);
	set_environment(launch);
	return 0;
}

/* This shares the reaper's memory.  It tells its pid itself, since a command's first act may be to kill its parent. */
static _Noreturn void
become_command(char **argv, const char *terminal, volatile int *ret_cause)
{
	struct rlimit cap = { setup.max_processes, setup.max_processes };
	pid_t pid = setsid();
	sigset_t none;

	/* Capped only now, a command can start in a sandbox that is full, and kill what fills it. */
	if (setup.max_processes > 0)
		setrlimit(RLIMIT_NPROC, &cap);
	/* A session's leader gets the first terminal that it opens by name. */
	if (terminal != NULL)
		close(open(terminal, O_RDWR));
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	write_all(REPORT_FD, &pid, sizeof(pid));
	execvp(argv[0], argv);
	*ret_cause = errno;
	_exit(errno == ENOENT || errno == ENOTDIR ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE);
}

static pid_t
vfork_command(char **argv, const char *terminal, volatile int *ret_cause)
{
	pid_t pid = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork): posix_spawn cannot report first */

	if (pid == 0)
		become_command(argv, terminal, ret_cause); /* NOLINT(clang-analyzer-unix.Vfork) */
	return pid;
}

static pid_t
spawn(const struct launch *launch, struct abx_error *err)
{
	auto_strv struct strv argv = { 0 };
	volatile int cause = 0;

	strv_push(&argv, xstrdup(launch->cmd));
	js_foreach (arg, launch->args)
		strv_push(&argv, xstrdup(js_as_string(arg)));
	signal(SIGPIPE, SIG_DFL);
	signal(SIGXFSZ, SIG_DFL);

	pid_t pid = vfork_command(argv.items, launch->on_terminal ? ttyname(STDIN_FILENO) : NULL, &cause);
	if (pid < 0) {
		error_errno(err, ABX_QUOTA, "the host allows no more processes");
		return error_suggest(err, "Kill some sandboxes, or raise the limit of the user who runs abx.");
	}
	if (cause == E2BIG) {
		error_set(err, ABX_BAD_VALUE, "\"cmd\", \"args\" and \"env\" are too long for Linux");
		return error_suggest(err, "Keep each under 128 KiB: put long text in a file, or on stdin.");
	}
	/* A program that cannot run is a command that failed, as in a shell. */
	if (cause != 0)
		dprintf(STDERR_FILENO, "abx: %.4000s: %s\n", launch->cmd,
		    cause == ENOENT ? "command not found" : strerror(cause));
	return pid;
}

/*
 * Under a memory limit the kernel must pick a command, however small, before the guest, whose death ends the
 * sandbox.  A process that cannot be dumped does not own its files in /proc, so for a moment this one can be.
 */
static int
open_oom_score(void)
{
	if (!setup.limits_memory)
		return -1;
	prctl(PR_SET_DUMPABLE, 1);
	int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
	prctl(PR_SET_DUMPABLE, 0);
	return fd;
}

static void
set_oom_score(int fd, const char *score)
{
	if (fd >= 0)
		write_all(fd, score, strlen(score));
}

static _Noreturn void
be_reaper(const struct launch *launch, int report_fd)
{
	struct abx_error err;
	siginfo_t ended;
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	for (int fd = 0; fd < 3; fd++) {
		/* Opening /dev/stdout checks the pipe's owner. */
		if (launch->stdio[fd] >= 0 &&
		    (dup2(launch->stdio[fd], fd) < 0 || fchown(fd, launch->user.uid, launch->user.gid) < 0))
			_exit(1);
	}
	dup3(report_fd, REPORT_FD, O_CLOEXEC);
	close(CHANNEL_FD);
	if (launch->has_channel &&
	    (dup(STDIN_FILENO) != CHANNEL_FD || close(STDIN_FILENO) < 0 || open("/dev/null", O_RDONLY) != STDIN_FILENO))
		_exit(1);
	closefrom(REPORT_FD + 1);

	int oom_score = open_oom_score();
	set_oom_score(oom_score, "1000");
	pid_t command = prepare(launch, &err) < 0 ? -1 : spawn(launch, &err);
	set_oom_score(oom_score, "0");
	if (command < 0) {
		write_all(REPORT_FD, &err, sizeof(err));
		_exit(1);
	}
	closefrom(0);
	while (waitid(P_ALL, 0, &ended, WEXITED | WNOWAIT) == 0 && ended.si_pid != command)
		waitpid(ended.si_pid, NULL, 0);
	_exit(0);
}

pid_t
reaper_start(const struct launch *launch, int *ret_report_fd)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return -1;

	pid_t pid = fork();
	if (pid == 0)
		be_reaper(launch, ends[1]);
	close_at(&ends[1]);
	*ret_report_fd = ends[0];
	return pid;
}

pid_t
reaper_read_report(int report_fd, struct abx_error *err)
{
	char report[sizeof(pid_t) + sizeof(*err)];
	pid_t pid;

	if (poll(&(struct pollfd){ .fd = report_fd }, 1, 0) == 0)
		return 0;

	/* A pid, an error, or the one and then the other. */
	ssize_t len = read(report_fd, report, sizeof(report));
	if (len >= (ssize_t)sizeof(*err)) {
		memcpy(err, report + len - sizeof(*err), sizeof(*err));
		/* The workload may have had a hand in it. */
		err->code = (unsigned)err->code < ABX_CODE_COUNT ? err->code : ABX_EXECUTION;
		err->msg[sizeof(err->msg) - 1] = err->suggestion[sizeof(err->suggestion) - 1] = '\0';
		return -1;
	}
	memcpy(&pid, report, sizeof(pid));
	return len == sizeof(pid) && pid > 1 ? pid
					     : error_set(err, ABX_EXECUTION, "the command was killed as it started");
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

	/* Stopped, it still adopts orphans but reaps none; the zombies then use up the slots that a fork bomb needs. */
	kill(root, SIGSTOP);
	proctree_visit(root, kill_process, NULL);
	kill(-command, SIGKILL);
	kill(root, SIGKILL);
}
