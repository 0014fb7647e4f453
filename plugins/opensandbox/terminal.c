#include "plugins/opensandbox/terminal.h"

#include <bsd/stdlib.h>
#include <bsd/sys/queue.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "epp/text.h"
#include "plugins/cloud/websocket.h"
#include "plugins/opensandbox/driver.h"
#include "plugins/opensandbox/server.h"

#define PID_FIRST (1 << 24) /* execd tells no pid, and Linux gives none this high */
#define KEYS_BLOCK (32 * KIB)
#define REPLAY_OFFSET_SIZE 8

/*
 * execd loses the status of a death by signal, and whatever is unread when its own child ends.  It also runs with
 * SIGINT ignored, which no shell can undo; GNU's env can.
 */
#define LAUNCHER \
	"trap : INT QUIT; export TERM=xterm-256color LANG=${LANG:-C.UTF-8}; " \
	"$(env --default-signal=INT echo env --default-signal=INT 2>/dev/null) %s; status=$?; sleep 0.1; exit $status"

enum { FRAME_INPUT, FRAME_OUTPUT, FRAME_ERRORS, FRAME_REPLAY };

struct terminal {
	LIST_ENTRY(terminal) entry;
	const struct execd *execd;
	const char *session_id;
	struct cloud_websocket *websocket;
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

static struct terminal *
borrow(struct epp_call *call, const char *key, struct abx_error *err)
{
	struct terminal *terminal;
	const char *id;
	int64_t pid;

	if (server_read_id(call, &id, err) < 0 ||
	    js_read_text(call->params, err, JS_FIELD(key, &pid, .required = true)) < 0)
		return NULL;
	pthread_mutex_lock(&terminals_lock);
	LIST_FOREACH (terminal, &terminals, entry)
		if (terminal->pid == pid && streq(terminal->execd->shell.sandbox_id, id))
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
send_size(struct terminal *terminal, json_object *params, struct abx_error *err)
{
	int64_t cols = 80, rows = 24;
	size_t len;

	if (js_read(params, err, JS_FIELD("cols", &cols, .min = 1, .max = UINT16_MAX),
		JS_FIELD("rows", &rows, .min = 1, .max = UINT16_MAX)) < 0)
		return -1;

	auto_json json_object *order = js_object(JS_STR("type", "resize"), JS_INT("cols", cols), JS_INT("rows", rows));
	const char *text = js_print(order, &len);
	return cloud_websocket_send(terminal->websocket, CLOUD_WEBSOCKET_TEXT, text, len, err);
}

static int
delete_session(const struct terminal *terminal, struct abx_error *err)
{
	const struct cloud_request request = { "DELETE", "/pty/{}", .args = CLOUD_ARGS(terminal->session_id) };

	return cloud_send(&terminal->execd->cloud, &request, err) < 0 && err->code != ABX_NO_RESOURCE ? -1 : 0;
}

/* 1 once the shell has ended. */
static int
take_message(const struct cloud_websocket_message *message, struct epp_call *call, struct abx_error *err)
{
	struct js_bytes bytes = message->bytes;

	if (message->close_code != 0)
		return error_set(err, ABX_CONNECTION, "execd closed the terminal: %.200s", bytes.data);
	if (message->kind == CLOUD_WEBSOCKET_BINARY) {
		size_t head = bytes.data[0] == FRAME_REPLAY ? 1 + REPLAY_OFFSET_SIZE : 1;

		return bytes.len > head ? epp_write(call, EPP_OUT, bytes.data + head, bytes.len - head, err) : 0;
	}

	auto_json json_object *news = js_parse(bytes.data, bytes.len, err);
	const char *type = js_as_text(js_get(news, "type"));
	int64_t code;
	if (streq(type, "error"))
		return error_set(err, ABX_PROCESS, "the terminal failed: %s", js_as_text(js_get(news, "error")));
	if (news != NULL && !streq(type, "exit"))
		return 0;
	if (news == NULL || js_read(news, err, JS_FIELD("exit_code", &code, .required = true)) < 0)
		return error_recode(err, ABX_PROVIDER, "a message from execd");
	call->result = js_object(JS_INT("exit_code", code >= 0 ? code : 128 + SIGKILL));
	return 1;
}

static int
follow(struct terminal *terminal, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *info = js_object(JS_INT("pid", terminal->pid));
	struct cloud_websocket_message message;
	int status = send_size(terminal, call->params, err) < 0 ? -1 : epp_open(call, info, err);

	while (status == 0)
		status = cloud_websocket_receive(terminal->websocket, INT64_MAX, &message, err) < 0
		    ? -1
		    : take_message(&message, call, err);
	if (status < 0 && terminal->is_closing)
		call->result = js_object(JS_INT("exit_code", 128 + SIGHUP));
	return call->result != NULL ? 0 : -1;
}

/* For an image without GNU's env: execd catches SIGINT while a command runs, so a shell started then gets it too. */
static int
revive_interrupts(struct execd *execd, struct abx_error *err)
{
	void *job = driver.start(&execd->shell, &(struct shell_job){ .argv = CLOUD_ARGS("sleep", "2") }, err);

	if (job == NULL)
		return -1;
	driver.release(job);
	return 0;
}

/* A session outlives its WebSocket, so it is always deleted, and its making cannot be cancelled. */
int
terminal_run(struct execd *execd, struct epp_call *call, struct abx_error *err)
{
	struct terminal terminal = { .execd = execd };
	auto_buf struct buf word = { 0 };
	const char *shell = "bash";
	struct abx_error ignored;
	int status = -1;

	if (js_read(call->params, err, JS_FIELD("shell", &shell)) < 0 || revive_interrupts(execd, err) < 0)
		return -1;
	text_add_shell_word(&word, shell);

	auto_free char *command = xformat(LAUNCHER, buf_text(&word));
	auto_json json_object *body = js_object(JS_STR("command", command));
	auto_json json_object *session =
	    cloud_json(&execd->cloud, &(struct cloud_request){ "POST", "/pty", .json = body }, err);
	if (session == NULL)
		return -1;
	if (js_read(session, err, JS_FIELD("session_id", &terminal.session_id, .required = true)) < 0)
		return error_recode(err, ABX_PROVIDER, "the answer of execd");
	terminal.websocket = cloud_websocket_open(&execd->cloud,
	    &(struct cloud_request){ "GET", "/pty/{}/ws", CLOUD_ARGS(terminal.session_id), .call = call }, NULL, err);
	if (terminal.websocket != NULL) {
		enlist(&terminal);
		status = follow(&terminal, call, err);
		delist(&terminal);
	}
	cloud_websocket_release(&terminal.websocket);
	delete_session(&terminal, &ignored);
	return status;
}

bool
terminal_is_meant(struct epp_call *call)
{
	int64_t pid;

	return text_to_int(js_as_text(js_get(call->params, "pid")), &pid) && pid >= PID_FIRST;
}

/* The terminal is borrowed a block at a time, since it may end while the keyboard is idle. */
static int
send_keys(struct epp_call *call, const char *frame, size_t len, struct abx_error *err)
{
	auto_borrowed struct terminal *terminal = borrow(call, "pid", err);

	return terminal != NULL ? cloud_websocket_send(terminal->websocket, CLOUD_WEBSOCKET_BINARY, frame, len, err)
				: -1;
}

int
terminal_feed(struct epp_call *call, struct abx_error *err)
{
	auto_free char *frame = xalloc(1 + KEYS_BLOCK);
	ssize_t len;

	frame[0] = FRAME_INPUT;
	if (epp_open(call, NULL, err) < 0)
		return -1;
	while ((len = epp_read(call, frame + 1, KEYS_BLOCK, err)) > 0)
		if (send_keys(call, frame, 1 + len, err) < 0)
			return -1;
	return (int)len;
}

int
terminal_resize(struct epp_call *call, struct abx_error *err)
{
	auto_borrowed struct terminal *terminal = borrow(call, "process_id", err);

	return terminal != NULL ? send_size(terminal, call->params, err) : -1;
}

int
terminal_close(struct epp_call *call, struct abx_error *err)
{
	auto_borrowed struct terminal *terminal = borrow(call, "process_id", err);

	if (terminal == NULL)
		return err->code == ABX_NO_RESOURCE ? 0 : -1;
	terminal->is_closing = true;
	return delete_session(terminal, err);
}
