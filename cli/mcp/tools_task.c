/* The tools for commands that outlast a call.  A thread follows each, so that nothing depends on a provider's replay.
 */
#include <bsd/sys/queue.h>
#include <time.h>

#include "cli/mcp/shell.h"

#define RUNNING_MAX 64
#define WAIT_MAX_S 50 /* many clients give a call a minute */
#define HEED_INTERRUPT_MS 50

#define TASK_PARAMETER PARAMETER("task_id", "string", "From start_task", .required = true)

struct task {
	LIST_ENTRY(task) entry;
	char *id;
	struct connection connection;
	struct job job; /* the follower's alone, until the task has ended */
	struct worker follower;

	struct transcript unread;
	bool started, cancelled, ended;
	struct abx_error *fault;
};

static struct {
	pthread_mutex_t lock; /* of all here, and of each task */
	pthread_cond_t changed;
	LIST_HEAD(, task) all;
	unsigned count;
} tasks = { PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER };

static void
task_free(struct task *task)
{
	worker_stop(&task->follower);
	job_release(&task->job);
	connection_release(&task->connection);
	transcript_release(&task->unread);
	free(task->fault);
	free(task->id);
	free(task);
}

void
tasks_close(void)
{
	struct task *task, *next;

	LIST_FOREACH_SAFE (task, &tasks.all, entry, next)
		task_free(task);
}

static void
on_output(int stream, const char *bytes, size_t len, void *arg)
{
	struct task *task = arg;

	pthread_mutex_lock(&tasks.lock);
	transcript_add(stream, bytes, len, &task->unread);
	if (!task->started)
		pthread_cond_broadcast(&tasks.changed);
	task->started = true;
	pthread_mutex_unlock(&tasks.lock);
}

static void
follow(void *arg)
{
	struct task *task = arg;
	struct abx_error err;
	int status = job_run(&task->job, &err);

	pthread_mutex_lock(&tasks.lock);
	bool cancelled = task->cancelled;
	pthread_mutex_unlock(&tasks.lock);
	/* At the server's end the command is left to a sandbox that may be retained. */
	if ((cancelled || !interrupt_wait(0)) && job_kill(&task->job) < 0 && cancelled)
		status = error_set(&err, ABX_PROCESS, "the task could not be killed, and may still be running");
	else if (cancelled)
		status = 0;

	pthread_mutex_lock(&tasks.lock);
	if (status < 0)
		*(task->fault = xalloc(sizeof(err))) = err;
	task->ended = true;
	pthread_cond_broadcast(&tasks.changed);
	pthread_mutex_unlock(&tasks.lock);
}

/* From here on, all but the handlers run with the lock held. */

static int
await_change(int64_t deadline_ms, struct abx_error *err)
{
	int64_t until_ms = (int64_t)min_size(deadline_ms, monotonic_ms() + HEED_INTERRUPT_MS);
	const struct timespec until = { until_ms / 1000, until_ms % 1000 * 1000000 };

	pthread_cond_clockwait(&tasks.changed, &tasks.lock, CLOCK_MONOTONIC, &until);
	return interrupt_check(err);
}

static void
cancel(struct task *task)
{
	task->cancelled = !task->ended;
	worker_interrupt(&task->follower);
}

static int
launch(struct task *task, struct abx_error *err)
{
	struct task *other;
	size_t running = 0;

	LIST_FOREACH (other, &tasks.all, entry) {
		if (other->ended)
			worker_stop(&other->follower);
		running += !other->ended;
	}
	if (running >= RUNNING_MAX) {
		error_set(err, ABX_QUOTA, "this server has its limit of %d running tasks", RUNNING_MAX);
		return error_suggest(err, "Wait for one with get_task, or end one with cancel_task.");
	}
	if (worker_start(&task->follower, follow, task, err) < 0)
		return -1;
	task->id = xformat("task-%u", ++tasks.count);
	LIST_INSERT_HEAD(&tasks.all, task, entry);
	return 0;
}

static int
announce(struct tool_call *call, struct task *task, struct abx_error *err)
{
	while (!task->started && !task->ended) {
		if (await_change(INT64_MAX, err) < 0) {
			cancel(task);
			return -1;
		}
	}
	if (!task->started && task->fault != NULL) {
		*err = *task->fault;
		return -1;
	}
	call_say_record(
	    call, js_object(JS_STR("task_id", task->id), JS_STR("sandbox_id", call->connection.sandbox_id)));
	return 0;
}

static int
handle_start(struct tool_call *call, struct abx_error *err)
{
	if (!connection_has(&call->connection, EPP_EXEC_STREAM)) {
		error_set(err, ABX_UNSUPPORTED, "the provider %s lacks exec.stream, which tasks need",
		    call->connection.provider);
		return error_suggest(err, "Use run_command instead.");
	}

	struct task *task = xalloc(sizeof(*task));
	task->connection = connection_borrow(&call->connection);
	connection_select(&task->connection, call->connection.sandbox_id);
	task->job = (struct job){ &task->connection, .sink = on_output, .sink_arg = task };
	task->unread = TRANSCRIPT(call->options->output_max);

	pthread_mutex_lock(&tasks.lock);
	int status = shell_prepare(&task->job, call->arguments, 0, err) < 0 ? -1 : launch(task, err);
	if (status < 0)
		task_free(task);
	else
		status = announce(call, task, err);
	pthread_mutex_unlock(&tasks.lock);
	return status;
}

static struct task *
find(const char *id, struct abx_error *err)
{
	struct task *task;

	LIST_FOREACH (task, &tasks.all, entry)
		if (streq(task->id, id))
			return task;
	error_set(err, ABX_NO_RESOURCE, "this server has started no task \"%.80s\"", id);
	return NULL;
}

static int
report(struct tool_call *call, struct task *task, int64_t wait_s, struct abx_error *err)
{
	int64_t deadline_ms = monotonic_ms() + wait_s * 1000;
	auto_buf struct buf text = { 0 };

	while (!task->ended && monotonic_ms() < deadline_ms)
		if (await_change(deadline_ms, err) < 0)
			return -1;
	transcript_drain(&task->unread, !task->ended, &text);
	if (!task->ended) {
		remark(&text, "running");
	} else {
		shell_describe_end(&task->job, &text);
		if (!task->job.ended)
			remark(&text, task->fault != NULL ? "failed" : "cancelled");
		call->failed = task->job.ended && task->job.exit_code != 0;
	}
	call_say(call, text.data, text.len);
	if (task->fault != NULL)
		call_say_error(call, task->fault);
	return 0;
}

static int
visit(struct tool_call *call, bool cancels, struct abx_error *err)
{
	int64_t wait_s = cancels ? WAIT_MAX_S : 0;
	const char *id;

	if (js_read(call->arguments, err, JS_FIELD("task_id", &id, .required = true), JS_FIELD("wait", &wait_s)) < 0)
		return -1;

	pthread_mutex_lock(&tasks.lock);
	struct task *task = find(id, err);
	if (task != NULL && cancels)
		cancel(task);

	int status = task != NULL ? report(call, task, wait_s, err) : -1;
	pthread_mutex_unlock(&tasks.lock);
	return status;
}

static int
handle_get(struct tool_call *call, struct abx_error *err)
{
	return visit(call, false, err);
}

static int
handle_cancel(struct tool_call *call, struct abx_error *err)
{
	return visit(call, true, err);
}

const struct tool tool_start_task = {
	.name = "start_task",
	.title = "Start a task",
	.description =
	    "Start a shell command in the background, such as a server or a long build, and get its task_id.",
	.parameters = PARAMETERS(SHELL_PARAMETERS,
	    PARAMETER("timeout", "integer", "Seconds until it is killed (default: never)", .min = 1,
		.max = EPP_LIFETIME_MAX_S)),
	.effect = TOOL_MAY_DESTROY,
	.target = TOOL_ANY_SANDBOX,
	.runs_programs = true,
	.handler = handle_start,
};

const struct tool tool_get_task = {
	.name = "get_task",
	.title = "Look at a task",
	.description = "Get what a task has written since you last asked, and whether it is running or how it ended.",
	.parameters = PARAMETERS(TASK_PARAMETER,
	    PARAMETER("wait", "integer", "Seconds to wait for its end first (default: 0)", .max = WAIT_MAX_S)),
	.effect = TOOL_READS,
	.handler = handle_get,
};

const struct tool tool_cancel_task = {
	.name = "cancel_task",
	.title = "Cancel a task",
	.description = "Kill a task with all that it started, and get its last output.",
	.parameters = PARAMETERS(TASK_PARAMETER),
	.effect = TOOL_MAY_DESTROY,
	.handler = handle_cancel,
};
