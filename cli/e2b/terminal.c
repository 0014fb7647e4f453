#include "cli/e2b/terminal.h"

#include <inttypes.h>
#include <poll.h>

#include "cli/e2b/events.h"
#include "cli/websocket.h"
#include "epp/base64.h"
#include "epp/text.h"

#define PID_MARK "abx-pid:"
#define GREETING_MAX (64 * KIB)
#define KEYS_AT_ONCE MIB
#define TYPING_PAUSE_MS 2
#define SCRIPT_NAME_SIZE 17

struct reader {
	LIST_ENTRY(reader) entry;
	struct fiber *fiber;
	struct terminal *terminal; /* NULL once it has ended, as the next three then tell */
	bool failed;
	int64_t exit_code;
	struct abx_error failure;
	struct buf unsent;
};

struct terminal {
	LIST_ENTRY(terminal) entry;
	LIST_HEAD(, reader) readers;
	struct memo *memo;
	json_object *note;
	struct websocket websocket;
	struct fiber *pump;
	int64_t deadline_ms; /* 0 for none */
};

#define auto_terminal __attribute__((cleanup(terminal_release)))

static void
terminal_release(struct terminal **slot)
{
	auto_free struct terminal *terminal = take(slot);

	if (terminal == NULL)
		return;
	websocket_release(&terminal->websocket);
	js_release(&terminal->note);
	memo_release(&terminal->memo);
}

struct terminal *
terminal_find(struct memo *memo, json_object *note)
{
	struct terminal *terminal;

	LIST_FOREACH (terminal, &memo->terminals, entry)
		if (terminal->note == note)
			break;
	return terminal;
}

/* The slowest reader sets the pace.  With no reader, the output is dropped. */
static void
share_output(struct terminal *terminal)
{
	struct buf *received = &terminal->websocket.received;
	struct reader *reader;

	LIST_FOREACH (reader, &terminal->readers, entry)
		if (received->len == 0 || (reader->unsent.len > 0 && !terminal->websocket.closed))
			return;
	LIST_FOREACH (reader, &terminal->readers, entry) {
		buf_add(&reader->unsent, received->data, received->len);
		fiber_wake(reader->fiber);
	}
	received->len = 0;
}

static int
await_socket(struct terminal *terminal, bool reads, struct abx_error *err)
{
	int64_t left_ms = terminal->deadline_ms - monotonic_ms();
	short events = (short)((reads ? POLLIN : 0) | (websocket_has_unsent(&terminal->websocket) ? POLLOUT : 0));

	if (terminal->deadline_ms != 0 && left_ms <= 0)
		return error_set(err, ABX_COMMAND_TIMEOUT, "the terminal has reached its timeout");
	if (fiber_wait(terminal->websocket.fd, events,
		terminal->deadline_ms != 0 ? (int)min_size(left_ms, INT32_MAX) : FIBER_FOREVER) < 0)
		return error_set(err, ABX_INTERNAL, "the terminal was closed");
	return websocket_work(&terminal->websocket, err);
}

static int
read_exit(struct websocket *websocket, int64_t *ret_exit_code, struct abx_error *err)
{
	const char *reason = buf_text(&websocket->close_reason);

	if (websocket->close_code != WEBSOCKET_NORMAL)
		return error_set(err, ABX_EXECUTION, "the terminal failed: %s", reason);
	if (!has_prefix(reason, "exit ") || !text_to_int(reason + strlen("exit "), ret_exit_code))
		*ret_exit_code = 0;
	return 0;
}

static void
pump(void *arg)
{
	auto_terminal struct terminal *terminal = arg;
	struct websocket *websocket = &terminal->websocket;
	struct abx_error err = { 0 };
	int64_t exit_code = 0;
	struct reader *reader;

	do
		share_output(terminal);
	while (!websocket->closed && await_socket(terminal, websocket->received.len == 0, &err) == 0);

	bool failed = !websocket->closed || read_exit(websocket, &exit_code, &err) < 0;
	while ((reader = LIST_FIRST(&terminal->readers)) != NULL) {
		LIST_REMOVE(reader, entry);
		reader->terminal = NULL;
		reader->failed = failed;
		reader->exit_code = exit_code;
		reader->failure = err;
		fiber_wake(reader->fiber);
	}
	LIST_REMOVE(terminal, entry);
	launched_remove(terminal->memo, terminal->note);
}

static int
read_to_end(struct call *call, struct reader *reader, struct abx_error *err)
{
	while (reader->terminal != NULL || reader->unsent.len > 0) {
		auto_buf struct buf output = reader->unsent;

		reader->unsent = (struct buf){ 0 };
		if (output.len > 0 && reader->terminal != NULL && reader->terminal->websocket.received.len > 0)
			fiber_wake(reader->terminal->pump);
		if ((output.len > 0 ? events_bytes(call, EVENTS_PTY, output.data, output.len, err)
				    : call_wait(FIBER_FOREVER, err)) < 0)
			return -1;
	}
	*err = reader->failure;
	return reader->failed ? -1 : events_end(call, reader->exit_code, err);
}

int
terminal_connect(struct call *call, struct terminal *terminal, struct abx_error *err)
{
	auto_free struct reader *reader = xalloc(sizeof(*reader));

	reader->fiber = call->fiber;
	reader->terminal = terminal;
	LIST_INSERT_HEAD(&terminal->readers, reader, entry);

	int status = events_start(call, launched_pid(terminal->note), err) < 0 ? -1 : read_to_end(call, reader, err);
	if (reader->terminal != NULL) {
		LIST_REMOVE(reader, entry);
		fiber_wake(reader->terminal->pump);
	}
	buf_release(&reader->unsent);
	return status;
}

/* The engine's terminal takes only a program's path.  This is that program: it does the rest, and tells its pid. */
static void
write_script(struct buf *script, const struct launch *launch)
{
	buf_add_text(script, "#!/bin/sh\nrm -f -- \"$0\"\n");
	if (is_set(launch->cwd)) {
		buf_add_text(script, "cd --");
		text_add_shell_word(script, launch->cwd);
		buf_add_text(script, " || exit\n");
	}
	buf_add_text(script, "printf '" PID_MARK "%s;' $$\n");
	launched_write_exec(script, launch);
}

static int
upload_script(struct call *call, const char *path, const struct launch *launch, struct abx_error *err)
{
	auto_exchange struct exchange *upload = exchange_open(
	    call->engine, err, "PUT", "/files/content", .path = path, .query = "mode=700", .streams_body = true);
	auto_buf struct buf script = { 0 };

	write_script(&script, launch);
	if (upload == NULL || exchange_write(upload, script.data, script.len, err) < 0)
		return -1;
	return exchange_finish(upload, NULL, err);
}

static int
read_pid(struct terminal *terminal, int64_t *ret_pid, struct abx_error *err)
{
	struct buf *received = &terminal->websocket.received;
	char *mark, *end;

	while ((mark = strstr(buf_text(received), PID_MARK)) == NULL || (end = strchr(mark, ';')) == NULL) {
		if (terminal->websocket.closed || received->len > GREETING_MAX) {
			auto_free char *said = text_printable(received->data, received->len);

			return error_set(err, ABX_BAD_VALUE, "the terminal did not start: %s%s", said,
			    buf_text(&terminal->websocket.close_reason));
		}
		if (await_socket(terminal, true, err) < 0)
			return -1;
	}
	*ret_pid = strtol(mark + strlen(PID_MARK), NULL, 10);
	buf_drop_front(received, end + 1 - received->data);
	return 0;
}

static int
open_terminal(struct call *call, struct terminal *terminal, const struct launch *launch, struct abx_error *err)
{
	char name[SCRIPT_NAME_SIZE];
	struct abx_error ignored;
	int64_t cols, rows, pid = 0;

	if (launched_read_size(call, &cols, &rows, err) < 0)
		return -1;
	random_name(name, sizeof(name));

	auto_free char *path = xformat("/tmp/.abx-terminal-%s", name);
	auto_free char *route = xformat("/terminal?cols=%" PRId64 "&rows=%" PRId64 "&shell=%s", cols, rows, path);
	fiber_shield(true);
	int status = upload_script(call, path, launch, err);
	fiber_shield(false);
	if (status < 0)
		return -1;
	if (websocket_open(&terminal->websocket, call->engine, route, err) < 0 || read_pid(terminal, &pid, err) < 0) {
		fiber_shield(true);
		http_call(call->engine, NULL, &ignored, "DELETE", "/files", .path = path);
		fiber_shield(false);
		return -1;
	}

	auto_json json_object *id = js_int(pid);
	terminal->note = launched_add(call, id);
	return 0;
}

int
terminal_start(struct call *call, const struct launch *launch, struct abx_error *err)
{
	auto_terminal struct terminal *terminal = xalloc(sizeof(*terminal));

	terminal->memo = memo_ref(call->memo);
	terminal->websocket.fd = -1;
	terminal->deadline_ms = call->timeout_ms > 0 ? monotonic_ms() + call->timeout_ms : 0;
	if (open_terminal(call, terminal, launch, err) < 0)
		return -1;
	LIST_INSERT_HEAD(&call->memo->terminals, terminal, entry);
	terminal->pump = fiber_start(pump, terminal);
	return terminal_connect(call, take(&terminal), err);
}

static int
send_input(struct call *call, json_object *note, bool is_text, const char *bytes, size_t len, struct abx_error *err)
{
	struct terminal *terminal;

	while ((terminal = terminal_find(call->memo, note)) != NULL && websocket_has_unsent(&terminal->websocket))
		if (call_wait(TYPING_PAUSE_MS, err) < 0)
			return -1;
	if (terminal == NULL)
		return error_set(
		    err, ABX_NO_RESOURCE, "the sandbox has no such terminal: %" PRId64, launched_pid(note));
	for (size_t sent = 0; sent < len; sent += KEYS_AT_ONCE)
		websocket_queue(&terminal->websocket, is_text, bytes + sent, min_size(len - sent, KEYS_AT_ONCE));
	fiber_wake(terminal->pump);
	return 0;
}

int
terminal_type(struct call *call, json_object *note, struct js_bytes base64, struct abx_error *err)
{
	auto_buf struct buf keys = { 0 };

	if (!base64_parse(&keys, base64.data, base64.len))
		return error_set(err, ABX_BAD_VALUE, "\"pty\" is not base64");
	return send_input(call, note, false, keys.data, keys.len, err);
}

int
terminal_resize(struct call *call, json_object *note, struct abx_error *err)
{
	int64_t cols, rows;

	if (launched_read_size(call, &cols, &rows, err) < 0)
		return -1;

	auto_free char *message =
	    xformat("{\"type\":\"resize\",\"cols\":%" PRId64 ",\"rows\":%" PRId64 "}", cols, rows);
	return send_input(call, note, true, message, strlen(message), err);
}
