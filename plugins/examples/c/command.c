#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "sandbox.h"

struct run {
	struct epp_call *call;
	pid_t pid;
	char mark[40];
	int ours[2], theirs[2], exit_fd; /* the ends of its stdout and stderr, and its pidfd */
	int64_t timeout;
	bool timed_out;
};

static void
run_release(struct run *run)
{
	for (int channel = EPP_OUT; channel <= EPP_ERR; channel++) {
		close_at(&run->ours[channel]);
		close_at(&run->theirs[channel]);
	}
	close_at(&run->exit_fd);
}

static void
fill_environment(struct strv *envp, json_object *record, json_object *env, const char *mark)
{
	auto_json json_object *merged =
	    js_object(JS_STR("PATH", getenv("PATH")), JS_REF("EXAMPLE_SANDBOX", js_get(record, "sandbox_id")));

	js_set_all(merged, js_get(record, "envs"));
	js_set_all(merged, env);
	js_foreach_member (variable, merged)
		strv_push(envp, xformat("%s=%s", variable.key, js_as_text(variable.value)));
	strv_push(envp, xstrdup(mark));
}

static int
spawn(struct run *run, const char *cwd, char **argv, char **envp)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t all;

	sigfillset(&all);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addchdir_np(&actions, cwd);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_adddup2(&actions, run->theirs[EPP_OUT], STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, run->theirs[EPP_ERR], STDERR_FILENO);
	errno = posix_spawn(&run->pid, "/bin/sh", &actions, &attributes, argv, envp);
	posix_spawn_file_actions_destroy(&actions);
	return errno == 0 ? 0 : -1;
}

static int
start(struct run *run, struct abx_error *err)
{
	auto_json json_object *record = sandbox_load(run->call, err);
	auto_free char *cwd = sandbox_locate(run->call, "cwd", err);
	auto_strv struct strv argv = { 0 };
	auto_strv struct strv envp = { 0 };
	json_object *args = NULL, *env = NULL;
	const char *cmd, *user = NULL;
	bool wants_stdin = false;

	if (cwd == NULL ||
	    js_read(run->call->params, err, JS_FIELD("cmd", &cmd, .required = true),
		JS_FIELD("args", &args, .shape = JS_STRINGS), JS_FIELD("env", &env, .shape = JS_ENVIRONMENT),
		JS_FIELD("user", &user), JS_FIELD("stdin", &wants_stdin),
		JS_FIELD("timeout", &run->timeout, .max = INT32_MAX)) < 0)
		return -1;
	if (is_set(user) || wants_stdin)
		return error_set(err, ABX_UNSUPPORTED, "this provider cannot honour \"user\" or \"stdin\"");

	/* Through the shell, a missing program is exit code 127. */
	for (const char *const *word = JS_CHOICES("sh", "-c", "exec \"$@\"", "sh", cmd); *word != NULL; word++)
		strv_push(&argv, xstrdup(*word));
	js_foreach (arg, args)
		strv_push(&argv, xstrdup(js_as_string(arg)));
	random_name(stpcpy(run->mark, "EXAMPLE_RUN="), 20);
	fill_environment(&envp, record, env, run->mark);
	if (pipe_to_child(&run->ours[EPP_OUT], &run->theirs[EPP_OUT], false) < 0 ||
	    pipe_to_child(&run->ours[EPP_ERR], &run->theirs[EPP_ERR], false) < 0 ||
	    spawn(run, cwd, argv.items, envp.items) < 0 || (run->exit_fd = pidfd_open(run->pid, 0)) < 0)
		return error_file(err, "cannot run the command in its \"cwd\"");
	return 0;
}

/* This has a thread of its own, because a slow client may hold up the other. */
static void *
enforce_timeout(void *arg)
{
	struct run *run = arg;
	struct timespec patience = { .tv_sec = run->timeout };

	run->timed_out = ppoll(&(struct pollfd){ .fd = run->exit_fd, .events = POLLIN }, 1,
			     run->timeout > 0 ? &patience : NULL, NULL) == 0;
	if (run->timed_out) {
		kill(run->pid, SIGKILL);
		kill_marked(run->mark);
	}
	return NULL;
}

/* A command ends when its own process does: what is in its pipes then is the last of its output. */
static int
forward_output(struct run *run, struct abx_error *err)
{
	auto_json json_object *info = js_object(JS_INT("pid", run->pid));
	struct pollfd fds[] = { { run->ours[EPP_OUT], POLLIN, 0 }, { run->ours[EPP_ERR], POLLIN, 0 },
		{ run->exit_fd, POLLIN, 0 } };
	char block[64 * KIB]; /* all that a pipe holds */

	if (epp_open(run->call, info, err) < 0)
		return -1;
	while (fds[2].revents == 0 && poll(fds, countof(fds), -1) >= 0) {
		for (enum epp_channel channel = EPP_OUT; channel <= EPP_ERR; channel++) {
			ssize_t len = read(run->ours[channel], block, sizeof(block));

			if (len > 0 && epp_write(run->call, channel, block, len, err) < 0)
				return -1;
		}
	}
	return 0;
}

int
command_run(struct epp_call *call, struct abx_error *err)
{
	__attribute__((cleanup(run_release))) struct run run = { .call = call,
		.ours = { -1, -1 },
		.theirs = { -1, -1 },
		.exit_fd = -1,
		.timeout = EPP_COMMAND_TIMEOUT_DEFAULT_S };
	pthread_t timer;
	int status = 0;

	if (start(&run, err) < 0)
		return -1;
	if ((errno = pthread_create(&timer, NULL, enforce_timeout, &run)) != 0)
		return error_errno(err, ABX_EXECUTION, "cannot time the command");

	/* A cancelled call is answered at once, and its command is still seen out. */
	if (forward_output(&run, err) < 0)
		epp_answer_error(call, err);
	/* A background job may write on, so someone must read. */
	for (int channel = EPP_OUT; channel <= EPP_ERR; channel++)
		if (fcntl(run.ours[channel], F_SETFL, 0) == 0)
			run_helper(JS_CHOICES("setsid", "-f", "cat"), run.ours[channel]);
	pthread_join(timer, NULL);
	waitpid(run.pid, &status, 0);
	call->result =
	    js_object(JS_INT("exit_code", WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status)));
	return run.timed_out ? error_set(err, ABX_COMMAND_TIMEOUT, "the command timed out") : 0;
}
