#include "plugins/guest/kernel.h"

#include <bsd/sys/queue.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>

#include "epp/text.h"
#include "plugins/guest/outbox.h"
#include "plugins/guest/poller.h"
#include "plugins/guest/reaper.h"

#define REPLY_MAX (2 * MIB)
#define READ_SIZE (64 * KIB)
#define LAST_WORDS_MAX 1000

struct kernel {
	LIST_ENTRY(kernel) entry;
	const struct language *language;
	const struct kernel_hooks *hooks;
	void *arg;

	enum { KERNEL_STARTING, KERNEL_IDLE, KERNEL_BUSY, KERNEL_LEAVING } state;
	bool last, interrupted;
	pid_t pid, reaper; /* 0 when not known, or gone */
	struct watcher report, channel;
	struct watcher errors; /* its stderr until it is ready */
	struct outbox request;
	struct buf reply;
};

static LIST_HEAD(, kernel) kernels;

void
kernel_free(struct kernel *kernel)
{
	if (kernel == NULL)
		return;
	if (kernel->pid > 0 || kernel->reaper > 0)
		reaper_kill_tree(kernel->reaper, kernel->pid > 0 ? kernel->pid : kernel->reaper);
	LIST_REMOVE(kernel, entry);
	watcher_close(&kernel->report);
	watcher_close(&kernel->channel);
	watcher_close(&kernel->errors);
	buf_release(&kernel->request.bytes);
	buf_release(&kernel->reply);
	free(kernel);
}

/* Read what has come.  1 with a whole reply, 0 without, -1 if it is none. */
static int
receive(struct kernel *kernel, json_object **ret_reply, struct abx_error *err)
{
	struct buf *line = &kernel->reply;

	while (line->len == 0 || line->data[line->len - 1] != '\n') {
		if (line->len > REPLY_MAX)
			return error_set(err, ABX_CODE_EXECUTION, "it is over %zu MiB", REPLY_MAX / MIB);

		ssize_t len = buf_read(line, kernel->channel.fd, READ_SIZE);
		if (len == 0 || (len < 0 && errno != EAGAIN))
			watcher_close(&kernel->channel);
		if (len <= 0)
			return 0;
	}
	if (kernel->state != KERNEL_STARTING && kernel->state != KERNEL_BUSY)
		return error_set(err, ABX_CODE_EXECUTION, "it is out of turn");
	*ret_reply = js_parse(line->data, line->len - 1, err);
	buf_release(line);
	return *ret_reply != NULL ? 1 : -1;
}

static void
send_more(struct kernel *kernel)
{
	/* A kernel that cannot be written to is about to be reaped. */
	outbox_flush(&kernel->request, kernel->channel.fd);
	watcher_want(&kernel->channel, EPOLLIN | (kernel->request.bytes.len > 0 ? EPOLLOUT : 0));
	if (kernel->last && kernel->request.bytes.len == 0)
		shutdown(kernel->channel.fd, SHUT_WR);
}

static void
on_channel(struct watcher *channel, uint32_t events)
{
	struct kernel *kernel = container_of(channel, struct kernel, channel);
	auto_json json_object *reply = NULL;
	struct abx_error err;

	if (events & EPOLLOUT)
		send_more(kernel);

	int status = receive(kernel, &reply, &err);
	if (status < 0) {
		error_recode(&err, ABX_CODE_EXECUTION, "%s was killed, and its state lost, for a bad reply",
		    kernel->language->program);
		error_suggest(&err, "Keep the code from writing to descriptors that it did not open.");
		kernel->hooks->ended(0, NULL, &err, kernel->arg);
	} else if (status > 0) {
		bool first = kernel->state == KERNEL_STARTING;

		watcher_abandon(&kernel->errors);
		kernel->state = kernel->last ? KERNEL_LEAVING : KERNEL_IDLE;
		kernel->interrupted = false;
		kernel->hooks->idle(first ? NULL : reply, kernel->arg);
	}
}

/* False if it could not start, and may have been freed. */
static bool
read_report(struct kernel *kernel)
{
	struct abx_error err;
	pid_t pid = kernel->report.fd >= 0 ? launch_read_report(kernel->report.fd, &err) : 0;

	if (pid < 0) {
		kernel->hooks->ended(0, NULL, &err, kernel->arg);
	} else if (pid > 0) {
		kernel->pid = pid;
		watcher_close(&kernel->report);
		watcher_want(&kernel->channel, EPOLLIN);
	}
	return pid >= 0;
}

static void
on_report(struct watcher *report, uint32_t)
{
	read_report(container_of(report, struct kernel, report));
}

static void
explain_failed_start(struct kernel *kernel, int exit_code, struct abx_error *err)
{
	const struct language *language = kernel->language;
	auto_buf struct buf errors = { 0 };

	buf_read(&errors, kernel->errors.fd, LAST_WORDS_MAX);

	auto_free char *words = text_printable(buf_text(&errors), errors.len > 0 ? errors.len - 1 : 0);
	error_set(err, ABX_CODE_EXECUTION, "%s code needs %s, which did not start (exit code %d): %s", language->name,
	    language->program, exit_code, words);
	error_suggest(err, "Use a sandbox that has a working %s on its PATH.", language->program);
}

static void
on_exited(struct kernel *kernel, int exit_code)
{
	auto_json json_object *reply = NULL;
	struct abx_error err;

	/* Its reaper has gone with it, so its group is all that can still be found of what should have stopped. */
	if (kernel->interrupted)
		kill(-kernel->pid, SIGKILL);
	kernel->pid = kernel->reaper = 0;
	if (kernel->state == KERNEL_STARTING) {
		explain_failed_start(kernel, exit_code, &err);
		kernel->hooks->ended(exit_code, NULL, &err, kernel->arg);
		return;
	}
	receive(kernel, &reply, &err);
	kernel->hooks->ended(exit_code, reply, NULL, kernel->arg);
}

void
kernel_child_exited(pid_t pid, int status)
{
	struct kernel *kernel, *next;

	LIST_FOREACH_SAFE (kernel, &kernels, entry, next) {
		if (kernel->reaper == pid)
			kernel->reaper = 0;
		if (read_report(kernel) && kernel->pid == pid) {
			on_exited(kernel, reaper_exit_code(status));
			return;
		}
	}
}

struct kernel *
kernel_start(const struct language *language, const struct user *user, json_object *env,
    const struct kernel_hooks *hooks, void *arg, struct abx_error *err)
{
	auto_json json_object *args = js_strings(language->args);
	auto_json json_object *variables = js_copy(env);
	struct launch launch = { language->program, .args = args, .env = variables, .user = *user,
		.stdio = { -1, -1, -1 }, .has_channel = true };
	struct kernel *kernel = xalloc(sizeof(*kernel));
	int ends[2] = { -1, -1 };

	*kernel = (struct kernel){ .language = language,
		.hooks = hooks,
		.arg = arg,
		.report = { .fd = -1, .ready = on_report },
		.channel = { .fd = -1, .ready = on_channel },
		.errors.fd = -1 };
	LIST_INSERT_HEAD(&kernels, kernel, entry);
	js_set(variables, JS_STR("ABX_KERNEL", language->kernel));
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 && fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0 &&
	    pipe_to_child(&kernel->errors.fd, &launch.stdio[STDERR_FILENO], false) == 0) {
		launch.stdio[STDIN_FILENO] = ends[1];
		kernel->reaper = reaper_start(&launch, &kernel->report.fd);
	}
	kernel->channel.fd = ends[0];
	close_at(&ends[1]);
	close_at(&launch.stdio[STDERR_FILENO]);
	if (kernel->reaper <= 0) {
		error_errno(err, ABX_EXECUTION, "the sandbox cannot start %s", language->program);
		kernel_free(kernel);
		return NULL;
	}
	watcher_want(&kernel->report, EPOLLHUP);
	return kernel;
}

bool
kernel_is_idle(const struct kernel *kernel)
{
	return kernel->state == KERNEL_IDLE;
}

void
kernel_send(struct kernel *kernel, const char *code, json_object *env, const char *const pipes[2], bool last)
{
	struct buf *request = &kernel->request.bytes;

	buf_printf(request, "%s %s %zu", pipes[EPP_OUT], pipes[EPP_ERR], strlen(code));
	js_foreach_member (variable, env)
		buf_printf(request, " %zu %zu", strlen(variable.key), strlen(js_as_string(variable.value)));
	buf_add_text(request, "\n");
	buf_add_text(request, code);
	js_foreach_member (variable, env)
		buf_printf(request, "%s%s", variable.key, js_as_string(variable.value));
	kernel->state = KERNEL_BUSY;
	kernel->last = last;
	send_more(kernel);
}

void
kernel_interrupt(struct kernel *kernel)
{
	kernel->interrupted = true;
	kill(-kernel->pid, SIGINT);
}
