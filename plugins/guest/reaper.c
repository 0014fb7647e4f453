#include "plugins/guest/reaper.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "plugins/guest/proctree.h"

#define REPORT_FD 3
#define STATUS_NOT_EXECUTABLE 126
#define STATUS_NOT_FOUND 127

static void
set_environment(const struct launch *launch)
{
	clearenv();
	setenv("HOME", launch->user.home, true);
	setenv("USER", launch->user.name, true);
	setenv("LOGNAME", launch->user.name, true);
	js_foreach_member (variable, setup.envs)
		setenv(variable.key, js_as_string(variable.value), true);
	js_foreach_member (variable, launch->env)
		setenv(variable.key, js_as_string(variable.value), true);
}

static int
prepare(const struct launch *launch, struct abx_error *err)
{
	struct rlimit cap = { setup.max_processes, setup.max_processes };

	if (setup_become(&launch->user, err) < 0)
		return -1;
	/* This fails only where the host's own limit is lower already. */
	if (setup.max_processes > 0)
		setrlimit(RLIMIT_NPROC, &cap);
	/* A sandbox that has lost its home is still usable, from the root. */
	if (chdir(launch->user.home) < 0)
		errno = 0;
	if (is_set(launch->cwd) && chdir(launch->cwd) < 0)
		return error_file(err, "cannot enter \"cwd\" %s", launch->cwd);
	set_environment(launch);
	return 0;
}

/* The command's pid, or -1 with errno set. */
static pid_t
spawn(const struct launch *launch)
{
	auto_free const char **argv = xalloc((js_count(launch->args) + 2) * sizeof(*argv));
	posix_spawnattr_t attributes;
	sigset_t none, all;
	pid_t pid;

	argv[0] = launch->cmd;
	js_foreach (arg, launch->args)
		argv[arg_index + 1] = js_as_string(arg);
	sigemptyset(&none);
	sigfillset(&all);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
	errno = posix_spawnp(&pid, launch->cmd, NULL, &attributes, (char **)argv, environ);
	return errno == 0 ? pid : -1;
}

static void
send_report(const struct reaper_report *report)
{
	write_all(REPORT_FD, report, report->pid > 0 ? sizeof(report->pid) : sizeof(*report));
}

/* A program that cannot run is a command that failed, as in a shell; the reaper stands in for it. */
static _Noreturn void
fail_to_spawn(const struct launch *launch, struct reaper_report *report)
{
	int cause = errno;

	if (cause == EAGAIN) {
		error_set(&report->err, ABX_QUOTA, "the sandbox is at its limit of processes");
		error_suggest(
		    &report->err, "End some of its processes, or create a sandbox with a higher max_processes.");
	} else if (cause == E2BIG) {
		error_set(&report->err, ABX_BAD_VALUE, "\"cmd\", \"args\" and \"env\" are too long for Linux");
		error_suggest(&report->err, "Keep each under 128 KiB: put long text in a file, or on stdin.");
	} else {
		report->pid = getpid();
		dprintf(STDERR_FILENO, "abx: %.4000s: %s\n", launch->cmd,
		    cause == ENOENT ? "command not found" : strerror(cause));
	}
	send_report(report);
	_exit(cause == ENOENT || cause == ENOTDIR ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE);
}

static _Noreturn void
be_reaper(const struct launch *launch, int report_fd)
{
	struct reaper_report report = { 0 };
	siginfo_t ended;
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	for (int fd = 0; fd < 3; fd++) {
		/* Opening /dev/stdout checks the pipe's owner. */
		if (launch->stdio[fd] >= 0 &&
		    (dup2(launch->stdio[fd], fd) < 0 || fchown(fd, launch->user.id, launch->user.id) < 0))
			_exit(1);
	}
	dup3(report_fd, REPORT_FD, O_CLOEXEC);
	closefrom(REPORT_FD + 1);

	if (prepare(launch, &report.err) < 0) {
		send_report(&report);
		_exit(1);
	}

	pid_t command = spawn(launch);
	if (command < 0)
		fail_to_spawn(launch, &report);
	report.pid = command;
	send_report(&report);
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
