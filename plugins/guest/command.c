#include "plugins/guest/command.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "plugins/guest/reader.h"
#include "plugins/guest/reaper.h"
#include "plugins/guest/terminal.h"

#define LINE_KEPT_MAX (4 * KIB)
#define ENDED_KEPT_S 600
#define ENDED_KEPT_MAX 64
#define ENDED_KEPT_BYTES (8 * MIB)
#define READ_AHEAD_MAX (BACKLOG_SIZE / 4) /* of the slowest reader; the rest of the ring is history */
#define BUSY_PIPE_SIZE (256 * KIB)
#define TERMINAL_BUFFERED_MAX (128 * KIB)

struct command_list commands = TAILQ_HEAD_INITIALIZER(commands);

/* From the sandbox's own cgroup, where that is mounted: v2, then v1. */
int64_t
command_count_oom_kills(void)
{
	auto_free char *events = read_file_at(AT_FDCWD, "/sys/fs/cgroup/memory.events", 4 * KIB, NULL);

	if (events == NULL)
		events = read_file_at(AT_FDCWD, "/sys/fs/cgroup/memory/memory.oom_control", 4 * KIB, NULL);

	const char *row = events != NULL ? strstr(events, "\noom_kill ") : NULL;
	return row != NULL ? strtoll(row + strlen("\noom_kill "), NULL, 10) : 0;
}

static void
command_free(struct command *command)
{
	TAILQ_REMOVE(&commands, command, entry);
	for (int channel = EPP_OUT; channel <= EPP_ERR; channel++) {
		watcher_close(&command->outputs[channel].pipe);
		free(command->outputs[channel].backlog.ring);
	}
	watcher_close(&command->report);
	watcher_close(&command->timer);
	close_at(&command->input);
	js_release(&command->answer);
	free(command->line);
	free(command->key);
	free(command);
}

/* What nobody has read yet has an allowance of its own, so that later commands do not push it out. */
static void
forget_oldest(void)
{
	struct command *command, *next;
	size_t counts[2] = { 0 }, bytes[2] = { 0 };

	TAILQ_FOREACH_SAFE (command, &commands, entry, next) {
		bool read = command->was_read;

		if (command->state != COMMAND_ENDED || !LIST_EMPTY(&command->readers))
			continue;
		bytes[read] +=
		    command->outputs[EPP_OUT].backlog.allocated + command->outputs[EPP_ERR].backlog.allocated;
		if (++counts[read] > ENDED_KEPT_MAX || bytes[read] > ENDED_KEPT_BYTES)
			command_free(command);
	}
}

static void
end_if_drained(struct command *command)
{
	auto_json json_object *result = NULL;
	struct abx_error err;

	if (command->state != COMMAND_EXITED || command->outputs[EPP_OUT].unread > 0 ||
	    command->outputs[EPP_ERR].unread > 0)
		return;
	if (command->exit_code != 0 && !command->timed_out && command_count_oom_kills() > command->oom_kills)
		backlog_add(&command->outputs[command->on_terminal ? EPP_OUT : EPP_ERR].backlog, COMMAND_OOM_NOTE);
	if (command->timed_out)
		error_set(&err, ABX_COMMAND_TIMEOUT, "the command timed out after %" PRId64 " s and was killed",
		    command->timeout_s);
	else
		result = js_object(JS_INT("exit_code", command->exit_code));
	command->answer = link_make_answer(result, command->timed_out ? &err : NULL);
	command->state = COMMAND_ENDED;
	reader_wake_all(command);

	if (command->on_terminal)
		watcher_close(&command->outputs[EPP_OUT].pipe);
	watcher_abandon(&command->outputs[EPP_OUT].pipe);
	watcher_abandon(&command->outputs[EPP_ERR].pipe);
	watcher_set_timer(&command->timer, ENDED_KEPT_S);
	TAILQ_REMOVE(&commands, command, entry);
	TAILQ_INSERT_HEAD(&commands, command, entry);
	forget_oldest();
}

static size_t
readable_now(const struct output *output)
{
	const struct command *command = output->command;
	size_t behind = reader_most_behind(command, (enum epp_channel)(output - command->outputs));
	size_t room = behind < READ_AHEAD_MAX ? READ_AHEAD_MAX - behind : 0;

	if (command->state == COMMAND_EXITED)
		return min_size(room, output->unread);
	return command->state == COMMAND_RUNNING ? room : 0;
}

void
command_regulate(struct command *command)
{
	for (int channel = EPP_OUT; channel <= EPP_ERR; channel++)
		watcher_want(
		    &command->outputs[channel].pipe, readable_now(&command->outputs[channel]) > 0 ? EPOLLIN : 0);
}

static bool
has_more(const struct output *output)
{
	return poll(&(struct pollfd){ .fd = output->pipe.fd, .events = POLLIN }, 1, 0) > 0;
}

/* A terminal does not count the bytes that are still on their way through it. */
static size_t
left_behind(const struct output *output)
{
	int waiting = 0;

	if (output->command->on_terminal)
		return has_more(output) ? TERMINAL_BUFFERED_MAX : 0;
	if (output->pipe.fd >= 0)
		ioctl(output->pipe.fd, FIONREAD, &waiting);
	return waiting;
}

static void
on_output(struct watcher *pipe, uint32_t)
{
	struct output *output = container_of(pipe, struct output, pipe);
	struct command *command = output->command;
	int64_t before = output->backlog.end;
	ssize_t len = backlog_read(&output->backlog, pipe->fd, readable_now(output));

	if (len == 0 || (len < 0 && errno != EAGAIN)) /* a terminal ends with EIO */
		watcher_close(pipe);
	if (before < (int64_t)BACKLOG_SIZE && output->backlog.end >= (int64_t)BACKLOG_SIZE)
		fcntl(pipe->fd, F_SETPIPE_SZ, BUSY_PIPE_SIZE);
	if (command->state == COMMAND_EXITED)
		output->unread = len > 0 && has_more(output) ? output->unread - len : 0;
	reader_wake_all(command);
	end_if_drained(command);
}

static void
on_timer(struct watcher *timer, uint32_t)
{
	struct command *command = container_of(timer, struct command, timer);

	if (command->state == COMMAND_RUNNING) {
		command->timed_out = true;
		reaper_kill_tree(command->reaper, command->pid);
	}
	if (command->state == COMMAND_ENDED && command->was_read && LIST_EMPTY(&command->readers))
		command_free(command);
	else
		watcher_set_timer(timer, ENDED_KEPT_S);
}

static void
on_report(struct watcher *watcher, uint32_t)
{
	struct command *command = container_of(watcher, struct command, report);
	struct abx_error err;

	if ((command->pid = launch_read_report(watcher->fd, &err)) == 0)
		return;
	if (command->pid < 0) {
		reader_fail_all(command, &err);
		command_free(command);
		return;
	}
	command->state = COMMAND_RUNNING;
	reader_wake_all(command);
	watcher_close(watcher);
	if (command->timeout_s > 0)
		watcher_set_timer(&command->timer, command->timeout_s);
}

/* A command ends when its own process does: what is in the pipes now is the last of its output. */
static void
on_exited(struct command *command, int status)
{
	command->state = COMMAND_EXITED;
	command->reaper = 0;
	command->exit_code = reaper_exit_code(status);
	close_at(&command->input);
	for (int channel = EPP_OUT; channel <= EPP_ERR; channel++)
		command->outputs[channel].unread = left_behind(&command->outputs[channel]);
	command_regulate(command);
	end_if_drained(command);
}

void
command_child_exited(pid_t pid, int status)
{
	struct command *command, *next;

	TAILQ_FOREACH_SAFE (command, &commands, entry, next)
		if (command->state == COMMAND_STARTING)
			on_report(&command->report, 0);

	TAILQ_FOREACH (command, &commands, entry) {
		if (command->reaper == pid)
			command->reaper = 0;
		if (command->state == COMMAND_RUNNING && command->pid == pid) {
			on_exited(command, status);
			return;
		}
	}
}

struct command *
command_find(int64_t pid)
{
	struct command *command, *ended = NULL;

	/* A pid can come round again while an earlier command that had it is still kept. */
	TAILQ_FOREACH (command, &commands, entry) {
		if (command->pid == pid && command->state == COMMAND_RUNNING)
			return command;
		if (command->pid == pid && ended == NULL)
			ended = command;
	}
	return ended;
}

struct command *
command_find_by_key(const char *key)
{
	struct command *command;

	TAILQ_FOREACH (command, &commands, entry)
		if (command->key != NULL && streq(command->key, key))
			break;
	return command;
}

static struct command *
command_new(const struct launch *launch, int64_t timeout_s)
{
	struct command *command = xalloc(sizeof(*command));
	struct buf line = { 0 };

	buf_printf(&line, "%.*s", (int)LINE_KEPT_MAX, launch->cmd);
	js_foreach (arg, launch->args)
		if (line.len < LINE_KEPT_MAX)
			buf_printf(&line, " %.*s", (int)(LINE_KEPT_MAX - line.len), js_as_string(arg));
	command->line = buf_take(&line);
	command->input = -1;
	command->timeout_s = timeout_s;
	command->oom_kills = command_count_oom_kills();
	command->report = (struct watcher){ .fd = -1, .ready = on_report };
	command->timer = (struct watcher){ .fd = -1, .ready = on_timer };
	for (int channel = EPP_OUT; channel <= EPP_ERR; channel++)
		command->outputs[channel] =
		    (struct output){ .pipe = { .fd = -1, .ready = on_output }, .command = command };
	TAILQ_INSERT_HEAD(&commands, command, entry);
	return command;
}

static int
make_pipes(struct command *command, int stdio[3], bool keeps_stdin)
{
	if (keeps_stdin && pipe_to_child(&command->input, &stdio[0], true) < 0)
		return -1;
	if (pipe_to_child(&command->outputs[EPP_OUT].pipe.fd, &stdio[1], false) < 0)
		return -1;
	return pipe_to_child(&command->outputs[EPP_ERR].pipe.fd, &stdio[2], false);
}

static int
make_terminal(struct command *command, int stdio[3], const struct winsize *size)
{
	command->on_terminal = true;
	if ((command->input = terminal_open(size, stdio)) < 0)
		return -1;
	return command->outputs[EPP_OUT].pipe.fd = fcntl(command->input, F_DUPFD_CLOEXEC, 0);
}

/* wired is how making the command's stdio went. */
static int
start(struct job *job, struct command *command, struct launch *launch, int wired, struct abx_error *err)
{
	/* The timer is made first, so that no command runs without it. */
	if (wired >= 0 && watcher_set_timer(&command->timer, 0) == 0)
		command->reaper = reaper_start(launch, &command->report.fd);
	for (int fd = 0; fd < 3; fd++)
		close_at(&launch->stdio[fd]);
	if (command->reaper <= 0) {
		error_errno(err, ABX_EXECUTION, "the sandbox cannot start a command");
		command_free(command);
		return -1;
	}
	watcher_want(&command->report, EPOLLHUP);
	reader_attach(command, take_fd(&job->link.fd), (int64_t[]){ 0, 0 });
	return 0;
}

int
command_exec(struct job *job, struct abx_error *err)
{
	struct launch launch = { .stdio = { -1, -1, -1 } };
	int64_t timeout_s = EPP_COMMAND_TIMEOUT_DEFAULT_S;
	const char *user = NULL, *key = NULL;
	bool keeps_stdin = false;

	if (js_read(job->params, err, JS_FIELD("cmd", &launch.cmd, .required = true),
		JS_FIELD("args", &launch.args, .shape = JS_STRINGS),
		JS_FIELD("env", &launch.env, .shape = JS_ENVIRONMENT), JS_FIELD("cwd", &launch.cwd),
		JS_FIELD("user", &user), JS_FIELD("timeout", &timeout_s, .max = INT32_MAX),
		JS_FIELD("stdin", &keeps_stdin), JS_FIELD("key", &key)) < 0 ||
	    setup_find_user(user, &launch.user, err) < 0)
		return -1;

	struct command *command = command_new(&launch, timeout_s);
	command->key = xstrdup(key);
	return start(job, command, &launch, make_pipes(command, launch.stdio, keeps_stdin), err);
}

int
command_open_terminal(struct job *job, struct abx_error *err)
{
	struct launch launch = { .cmd = access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh",
		.stdio = { -1, -1, -1 },
		.on_terminal = true };
	struct winsize size;

	if (js_read(job->params, err, JS_FIELD("shell", &launch.cmd)) < 0 ||
	    terminal_read_size(job->params, &size, err) < 0 || setup_find_user(NULL, &launch.user, err) < 0)
		return -1;

	struct command *command = command_new(&launch, 0);
	return start(job, command, &launch, make_terminal(command, launch.stdio, &size), err);
}

void
command_hang_up(struct command *command)
{
	close_at(&command->input);
	watcher_close(&command->outputs[EPP_OUT].pipe);
	command->outputs[EPP_OUT].unread = 0;
	end_if_drained(command);
}
