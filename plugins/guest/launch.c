#include "plugins/guest/launch.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#define CHANNEL_FD 3
#define STATUS_NOT_EXECUTABLE 126
#define STATUS_NOT_FOUND 127

/* The head of an order's text.  Strings follow: the start folder, cwd, the words, and the variables. */
struct terms {
	struct user user;
	size_t word_count;
	int64_t max_processes;
	bool on_terminal, has_channel, limits_memory;
};

/* Shared by the reaper and its child, until that has become the command. */
struct attempt {
	const struct order *order;
	struct terms terms;
	const char *start_folder, *cwd;
	char **argv, **envp;
	volatile enum { PREPARING, REFUSED, READY } stage;
	volatile int exec_errno;
	struct abx_error err;
};

static void
add_string(struct buf *text, const char *string)
{
	buf_add(text, string, strlen(string) + 1);
}

static void
add_folder(struct buf *text, const char *folder, const char *home)
{
	bool from_home = streq(folder, "~") || has_prefix(folder, "~/");

	buf_add_text(text, from_home ? home : "");
	add_string(text, folder + from_home);
}

static void
add_environment(struct buf *text, const struct launch *launch)
{
	auto_json json_object *variables = js_object(JS_STR("HOME", launch->user.home),
	    JS_STR("USER", launch->user.name), JS_STR("LOGNAME", launch->user.name),
	    JS_OPTIONAL(JS_STR("TERM", launch->on_terminal ? "xterm-256color" : NULL)));

	js_set_all(variables, setup.envs);
	js_set_all(variables, launch->env);
	js_foreach_member (variable, variables) {
		buf_add_text(text, variable.key);
		buf_add_byte(text, '=');
		add_string(text, js_as_string(variable.value));
	}
}

int
launch_write_order(const struct launch *launch, struct order *ret_order, int *ret_report_fd)
{
	struct terms terms = { launch->user, 1 + js_count(launch->args), setup.max_processes, launch->on_terminal,
		launch->has_channel, setup.limits_memory };
	auto_buf struct buf text = { 0 };

	*ret_order = (struct order){ .text = memfd_create("order", MFD_CLOEXEC), .report = -1 };
	for (int fd = 0; fd < 3; fd++) {
		ret_order->stdio[fd] = launch->stdio[fd] >= 0 ? launch->stdio[fd] : fd;
		/* Opening /dev/stdout checks the pipe's owner. */
		if (launch->stdio[fd] >= 0 && fchown(launch->stdio[fd], launch->user.uid, launch->user.gid) < 0)
			return -1;
	}
	buf_add(&text, &terms, sizeof(terms));
	add_string(&text, setup_start_folder(&launch->user));
	add_folder(&text, launch->cwd ?: "", launch->user.home);
	add_string(&text, launch->cmd);
	js_foreach (arg, launch->args)
		add_string(&text, js_as_string(arg));
	add_environment(&text, launch);
	if (ret_order->text < 0 || write_all(ret_order->text, text.data, text.len) < 0)
		return -1;
	return pipe_to_child(ret_report_fd, &ret_order->report, false);
}

pid_t
launch_read_report(int report_fd, struct abx_error *err)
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

/* The attempt's strings lie in text, and its lists in pointers. */
static int
read_order(struct attempt *attempt, struct buf *text, struct buf *pointers)
{
	off_t len = lseek(attempt->order->text, 0, SEEK_CUR);

	if (len < (off_t)sizeof(attempt->terms) || pread(attempt->order->text, buf_reserve(text, len), len, 0) != len)
		return error_errno(&attempt->err, ABX_EXECUTION, "cannot read the command");
	memcpy(&attempt->terms, text->data, sizeof(attempt->terms));
	attempt->start_folder = text->data + sizeof(attempt->terms);
	attempt->cwd = strchr(attempt->start_folder, '\0') + 1;

	char *none = NULL;
	size_t count = 0;
	for (char *string = strchr(attempt->cwd, '\0') + 1; string < text->data + len; string += strlen(string) + 1) {
		buf_add(pointers, &string, sizeof(string));
		if (++count == attempt->terms.word_count)
			buf_add(pointers, &none, sizeof(none));
	}
	buf_add(pointers, &none, sizeof(none));
	attempt->argv = (char **)(void *)pointers->data;
	attempt->envp = attempt->argv + attempt->terms.word_count + 1;
	return 0;
}

static int
take_descriptors(const struct attempt *attempt)
{
	for (int fd = 0; fd < 3; fd++)
		if (dup2(attempt->order->stdio[fd], fd) < 0)
			return -1;
	if (!attempt->terms.has_channel)
		return 0;
	if (dup2(STDIN_FILENO, CHANNEL_FD) < 0)
		return -1;
	close(STDIN_FILENO);
	return open("/dev/null", O_RDONLY);
}

static int
prepare(const struct attempt *attempt, struct abx_error *err)
{
	if (take_descriptors(attempt) < 0)
		return error_errno(err, ABX_EXECUTION, "cannot give the command its streams");
	if (setup_become(&attempt->terms.user, err) < 0)
		return -1;
	/* A sandbox that has lost its home is still usable, from the root. */
	if (chdir(attempt->start_folder) < 0 && (errno == ENOMEM || errno == EIO || chdir("/") < 0))
		return error_file(err, "cannot enter %s", attempt->start_folder);
	if (is_set(attempt->cwd) && chdir(attempt->cwd) < 0)
		return error_file(err, "cannot enter \"cwd\" %s", attempt->cwd);

	/* Capped only now, a command can start in a sandbox that is full, and kill what fills it. */
	struct rlimit cap = { attempt->terms.max_processes, attempt->terms.max_processes };
	if (cap.rlim_max > 0 && setrlimit(RLIMIT_NPROC, &cap) < 0 && errno != EPERM)
		return error_errno(err, ABX_EXECUTION, "cannot cap the command's processes");
	return 0;
}

/* This shares the reaper's memory.  It tells its pid itself, since a command's first act may be to kill its parent. */
static _Noreturn void
become_command(struct attempt *attempt)
{
	int report = attempt->order->report;
	pid_t pid = setsid();
	sigset_t none;

	if (report == CHANNEL_FD)
		report = fcntl(report, F_DUPFD_CLOEXEC, CHANNEL_FD);
	attempt->stage = prepare(attempt, &attempt->err) < 0 ? REFUSED : READY;
	if (attempt->stage == REFUSED)
		_exit(1);
	/* A session's leader gets the first terminal that it opens by name. */
	if (attempt->terms.on_terminal)
		close(open(ttyname(STDIN_FILENO) ?: "", O_RDWR));
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	write_all(report, &pid, sizeof(pid));
	environ = attempt->envp; /* for its PATH */
	execvp(attempt->argv[0], attempt->argv);
	attempt->exec_errno = errno;
	_exit(errno == ENOENT || errno == ENOTDIR ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE);
}

static pid_t
vfork_command(struct attempt *attempt)
{
	pid_t pid = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork): posix_spawn cannot report first */

	if (pid == 0)
		become_command(attempt); /* NOLINT(clang-analyzer-unix.Vfork) */
	return pid;
}

static pid_t
spawn(struct attempt *attempt)
{
	struct abx_error *err = &attempt->err;
	char **own_environment = environ;
	pid_t pid = vfork_command(attempt);
	int cause = attempt->exec_errno;

	environ = own_environment;
	if (pid < 0) {
		error_errno(err, ABX_QUOTA, "the host allows no more processes");
		return error_suggest(err, "Kill some sandboxes, or raise the limit of the user who runs abx.");
	}
	/* It may have left our memory in any state. */
	if (attempt->stage == PREPARING)
		_exit(1);
	if (cause == E2BIG) {
		error_set(err, ABX_BAD_VALUE, "\"cmd\", \"args\" and \"env\" are too long for Linux");
		return error_suggest(err, "Keep each under 128 KiB: put long text in a file, or on stdin.");
	}
	/* A program that cannot run is a command that failed, as in a shell. */
	if (cause != 0)
		dprintf(attempt->order->stdio[STDERR_FILENO], "abx: %.4000s: %s\n", attempt->argv[0],
		    cause == ENOENT ? "command not found" : strerror(cause));
	return attempt->stage == READY ? pid : -1;
}

/*
 * Under a memory limit the kernel must pick a command, however small, before the guest, whose death ends the
 * sandbox.  A process that cannot be dumped does not own its files in /proc, so for a moment this one can be.
 */
static pid_t
spawn_as_first_victim(struct attempt *attempt)
{
	prctl(PR_SET_DUMPABLE, 1);
	auto_fd int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
	prctl(PR_SET_DUMPABLE, 0);

	write_all(score, "1000", 4);
	pid_t pid = spawn(attempt);
	write_all(score, "0", 1);
	return pid;
}

pid_t
launch_carry_out(struct order *order)
{
	struct attempt attempt = { .order = order };
	auto_buf struct buf text = { 0 };
	auto_buf struct buf pointers = { 0 };
	pid_t pid = read_order(&attempt, &text, &pointers);

	if (pid == 0)
		pid = (attempt.terms.limits_memory ? spawn_as_first_victim : spawn)(&attempt);
	if (pid < 0)
		write_all(order->report, &attempt.err, sizeof(attempt.err));
	for (int fd = 0; fd < 3; fd++)
		if (order->stdio[fd] != fd)
			close(order->stdio[fd]);
	close_at(&order->report);
	close_at(&order->text);
	return pid;
}
