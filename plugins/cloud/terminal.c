#include "plugins/cloud/terminal.h"

#include <bsd/stdlib.h>
#include <bsd/sys/queue.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/socket.h>

#include "epp/text.h"
#include "plugins/cloud/params.h"

#define PID_FIRST (1 << 24) /* the backends tell no pid, and Linux gives none this high */
#define KEYS_BLOCK (32 * KIB)

struct terminal {
	LIST_ENTRY(terminal) entry;
	struct terminal_link link;
	int64_t pid;
	int borrowers;
	atomic_bool is_closing;
};

static LIST_HEAD(, terminal) terminals;
static pthread_mutex_t terminals_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t returned = PTHREAD_COND_INITIALIZER;

#define auto_borrowed __attribute__((cleanup(give_back)))

static void
enlist(struct terminal *terminal)
{
	static int64_t last_pid;

	pthread_mutex_lock(&terminals_lock);
	terminal->pid = last_pid = last_pid != 0 ? last_pid + 1 : PID_FIRST + arc4random_uniform(PID_FIRST);
	LIST_INSERT_HEAD(&terminals, terminal, entry);
	pthread_mutex_unlock(&terminals_lock);
}

static void
delist(struct terminal *terminal)
{
	pthread_mutex_lock(&terminals_lock);
	LIST_REMOVE(terminal, entry);
	while (terminal->borrowers > 0)
		pthread_cond_wait(&returned, &terminals_lock);
	pthread_mutex_unlock(&terminals_lock);
}

static int64_t
pid_of(struct epp_call *call)
{
	int64_t pid;

	return text_to_int(js_as_text(js_get(call->params, "pid") ?: js_get(call->params, "process_id")), &pid) ? pid
														: 0;
}

static struct terminal *
borrow(const struct shell *shell, int64_t pid, struct abx_error *err)
{
	struct terminal *terminal;

	pthread_mutex_lock(&terminals_lock);
	LIST_FOREACH (terminal, &terminals, entry)
		if (terminal->pid == pid && streq(terminal->link.shell->sandbox_id, shell->sandbox_id))
			break;
	if (terminal != NULL)
		terminal->borrowers++;
	pthread_mutex_unlock(&terminals_lock);
	if (terminal == NULL)
		error_set(err, ABX_NO_RESOURCE, "the sandbox has no such terminal: %" PRId64, pid);
	return terminal;
}

static void
give_back(struct terminal **slot)
{
	if (*slot == NULL)
		return;
	pthread_mutex_lock(&terminals_lock);
	(*slot)->borrowers--;
	pthread_cond_broadcast(&returned);
	pthread_mutex_unlock(&terminals_lock);
}

static int
take_message(const struct cloud_websocket_message *message, const struct terminal_driver *driver, struct epp_call *call,
    struct abx_error *err)
{
	struct js_bytes bytes = message->bytes;
	bool is_last = message->close_code != 0;
	auto_json json_object *news =
	    is_last || message->kind == CLOUD_WEBSOCKET_TEXT ? js_parse(bytes.data, bytes.len, err) : NULL;
	json_object *code = js_get(news, driver->exit_code_key);

	if (js_is(code, json_type_int)) {
		call->result =
		    js_object(JS_OWN("exit_code", js_as_number(code) >= 0 ? js_ref(code) : js_int(128 + SIGKILL)));
		return 0;
	}
	if (is_last || js_get(news, "error") != NULL)
		return error_set(err, ABX_CONNECTION, "the terminal ended without an exit code: %.200s", bytes.data);

	size_t head = driver->measure_head != NULL ? driver->measure_head(bytes) : 0;
	return news != NULL || bytes.len <= head ? 0
						 : epp_write(call, EPP_OUT, bytes.data + head, bytes.len - head, err);
}

static int
follow(struct terminal *terminal, const struct terminal_driver *driver, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *info = js_object(JS_INT("pid", terminal->pid));
	struct cloud_websocket_message message;
	int status = epp_open(call, info, err);

	while (status == 0 && call->result == NULL)
		status = cloud_websocket_receive(terminal->link.websocket, INT64_MAX, &message, err) < 0
		    ? -1
		    : take_message(&message, driver, call, err);
	if (status < 0 && terminal->is_closing)
		call->result = js_object(JS_INT("exit_code", 128 + SIGHUP));
	return call->result != NULL ? 0 : -1;
}

static int
run(const struct shell *shell, const struct terminal_driver *driver, struct epp_call *call, struct abx_error *err)
{
	struct terminal terminal = { .link.shell = shell };
	auto_json json_object *size = params_size(call, err);
	const char *program = NULL;

	if (size == NULL || js_read(call->params, err, JS_FIELD("shell", &program)) < 0)
		return -1;
	random_name(terminal.link.name, sizeof(terminal.link.name));

	int status = driver->open(&terminal.link, program, size, call, err);
	if (status == 0) {
		enlist(&terminal);
		status = follow(&terminal, driver, call, err);
		delist(&terminal);
	}
	cloud_websocket_release(&terminal.link.websocket);
	if (driver->end != NULL)
		driver->end(&terminal.link);
	free(terminal.link.given_id);
	return status;
}

/* The terminal is borrowed a block at a time, since it may end while the keyboard is idle. */
static int
feed(const struct shell *shell, struct js_bytes head, struct epp_call *call, struct abx_error *err)
{
	auto_free char *message = xalloc(head.len + KEYS_BLOCK);
	char *keys = head.len > 0 ? mempcpy(message, head.data, head.len) : message;
	ssize_t len;

	if (epp_open(call, NULL, err) < 0)
		return -1;
	while ((len = epp_read(call, keys, KEYS_BLOCK, err)) > 0) {
		auto_borrowed struct terminal *terminal = borrow(shell, pid_of(call), err);

		if (terminal == NULL ||
		    cloud_websocket_send(
			terminal->link.websocket, CLOUD_WEBSOCKET_BINARY, message, head.len + len, err) < 0)
			return -1;
	}
	return (int)len;
}

static int
resize(const struct shell *shell, const struct terminal_driver *driver, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *size = params_size(call, err);
	auto_borrowed struct terminal *terminal = size != NULL ? borrow(shell, pid_of(call), err) : NULL;

	return terminal != NULL ? driver->resize(&terminal->link, size, err) : -1;
}

static int
hang_up(const struct shell *shell, struct epp_call *call, struct abx_error *err)
{
	auto_borrowed struct terminal *terminal = borrow(shell, pid_of(call), err);

	if (terminal != NULL) {
		terminal->is_closing = true;
		shutdown(cloud_websocket_fd(terminal->link.websocket), SHUT_RDWR);
	}
	return 0;
}

int
terminal_serve(
    const struct shell *shell, const struct terminal_driver *driver, struct epp_call *call, struct abx_error *err)
{
	bool means_terminal = pid_of(call) >= PID_FIRST;

	if (streq(call->method, "pty.pipe"))
		return run(shell, driver, call, err);
	if (streq(call->method, "pty.resize"))
		return resize(shell, driver, call, err);
	if (streq(call->method, "pty.close") || (means_terminal && streq(call->method, "process.kill")))
		return hang_up(shell, call, err);
	return means_terminal && streq(call->method, "process.feed") ? feed(shell, driver->keys_head, call, err)
								     : shell_serve(shell, call, err);
}
