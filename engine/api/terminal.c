#include "engine/api/terminal.h"

#include "engine/server/websocket.h"
#include "epp/base64.h"

#define SIZE_MAX_CELLS 65535
#define RESIZE_MESSAGE_MAX KIB
#define INPUT_HIGH (256 * KIB)
#define PLAIN_WRITE_MAX (256 * KIB)
#define CLOSE_NORMAL 1000
#define CLOSE_FAILED 1011

/* Keys and resizes wait in one queue, because a program must see them in the order in which they were sent. */
struct input {
	TAILQ_ENTRY(input) entry;
	struct buf keys;
	size_t sent;
	int64_t cols, rows; /* 0 for keys */
};

/* The request's flow carries the output, and its op a resize or a plain write. */
struct terminal {
	struct request *req;
	struct websocket *websocket;
	json_object *process_id;
	bool piped;
	struct flow feed;
	TAILQ_HEAD(input_queue, input) queue;
	size_t queued;
};

static size_t
cost_of(const struct input *input)
{
	return sizeof(*input) + input->keys.len;
}

static void
drop_first(struct terminal *terminal)
{
	struct input *input = TAILQ_FIRST(&terminal->queue);

	TAILQ_REMOVE(&terminal->queue, input, entry);
	terminal->queued -= cost_of(input);
	buf_release(&input->keys);
	free(input);
}

static void
ignore_answer(json_object *, const struct abx_error *, void *)
{
}

static void
hang_up(struct terminal *terminal)
{
	struct request *req = terminal->req;

	op_cancel(&req->op);
	op_cancel(&terminal->feed.op);
	/* Cancelling pty.pipe closes the terminal; a plain one has to be told. */
	if (!terminal->piped && terminal->process_id != NULL && req->flow.op.finisher != NULL &&
	    req->child->peer != NULL) {
		request_call(
		    req, "pty.close", request_params(req, JS_REF("process_id", terminal->process_id)), ignore_answer);
		op_cancel(&req->op);
	}
	op_cancel(&req->flow.op);
	while (!TAILQ_EMPTY(&terminal->queue))
		drop_first(terminal);
}

static void
terminal_release(void *state)
{
	struct terminal *terminal = state;

	hang_up(terminal);
	websocket_free(terminal->websocket);
	js_release(&terminal->process_id);
}

static void
fail(struct terminal *terminal, const struct abx_error *err)
{
	hang_up(terminal);
	websocket_close(terminal->websocket, CLOSE_FAILED, err->msg);
}

static void send_input(void *arg);

/* Input fails when the shell has just ended; the output is about to say so, and has its last words to deliver. */
static void
on_input_done(json_object *, const struct abx_error *err, void *arg)
{
	struct request *req = arg;

	if (err != NULL && err->code != ABX_NO_RESOURCE && err->code != ABX_PROCESS)
		fail(req->state, err);
	else
		send_input(req);
}

/* A size that cannot be set, as in a paused sandbox, is no reason to end the shell. */
static void
on_resized(json_object *, const struct abx_error *, void *arg)
{
	send_input(arg);
}

/* Returns whether the input is used up. */
static bool
send_one(struct terminal *terminal, struct input *input)
{
	struct request *req = terminal->req;
	const char *keys = buf_text(&input->keys) + input->sent;
	size_t left = input->keys.len - input->sent;
	auto_buf struct buf encoded = { 0 };

	if (input->cols > 0) {
		request_call(req, "pty.resize",
		    request_params(req, JS_REF("process_id", terminal->process_id), JS_INT("cols", input->cols),
			JS_INT("rows", input->rows)),
		    on_resized);
	} else if (!terminal->piped) {
		base64_add(&encoded, keys, min_size(left, PLAIN_WRITE_MAX));
		input->sent += min_size(left, PLAIN_WRITE_MAX);
		request_call(req, "pty.write",
		    request_params(
			req, JS_REF("process_id", terminal->process_id), JS_STR("data_b64", buf_text(&encoded))),
		    on_input_done);
	} else if (terminal->feed.op.finisher == NULL) {
		return true;
	} else if (terminal->feed.opened) {
		input->sent += flow_write(&terminal->feed, keys, left);
	}
	return input->sent == input->keys.len;
}

static void
send_input(void *arg)
{
	struct request *req = arg;
	struct terminal *terminal = req->state;

	while (!TAILQ_EMPTY(&terminal->queue) && req->op.finisher == NULL && req->flow.op.finisher != NULL &&
	    req->child->peer != NULL) {
		if (send_one(terminal, TAILQ_FIRST(&terminal->queue)))
			drop_first(terminal);
		else
			break;
	}
	websocket_pause(terminal->websocket, terminal->queued >= INPUT_HIGH);
}

static bool
read_resize(const char *bytes, size_t len, struct input *input)
{
	struct abx_error is_keys;
	auto_json json_object *message =
	    len > 0 && len <= RESIZE_MESSAGE_MAX && bytes[0] == '{' ? js_parse(bytes, len, &is_keys) : NULL;

	if (!streq(js_as_text(js_get(message, "type")), "resize"))
		return false;
	/* A resize that makes no sense is dropped rather than typed. */
	if (js_read(message, &is_keys,
		JS_FIELD("cols", &input->cols, .required = true, .min = 1, .max = SIZE_MAX_CELLS),
		JS_FIELD("rows", &input->rows, .required = true, .min = 1, .max = SIZE_MAX_CELLS)) < 0)
		input->cols = 0;
	return true;
}

static void
on_message(bool is_text, const char *bytes, size_t len, void *arg)
{
	struct request *req = arg;
	struct terminal *terminal = req->state;
	auto_free struct input *input = xalloc(sizeof(*input));

	if (!is_text || !read_resize(bytes, len, input))
		buf_add(&input->keys, bytes, len);
	if (input->keys.len == 0 && input->cols == 0)
		return;
	terminal->queued += cost_of(input);
	TAILQ_INSERT_TAIL(&terminal->queue, input, entry);
	input = NULL;
	send_input(req);
}

static void
on_feed_opened(json_object *, void *arg)
{
	send_input(arg);
}

static void
on_opened(json_object *info, void *arg)
{
	static const struct websocket_hooks hooks = { on_message, request_resume_flow };
	static const struct flow_sink feed_sink = {
		.opened = on_feed_opened, .writable = send_input, .done = on_input_done
	};
	struct request *req = arg;
	struct terminal *terminal = req->state;
	auto_json json_object *params = request_params(req, JS_REF("pid", js_get(info, "pid")));
	struct abx_error err;

	terminal->process_id = js_string(js_as_text(js_get(info, "pid")));
	terminal->feed = (struct flow){ .sink = &feed_sink, .arg = req };
	if (terminal->piped &&
	    flow_start_piped(&terminal->feed, req->child, "process.feed", params, FLOW_PIPE(EPP_IN), 0, &err) < 0)
		request_fail(req, &err);
	else
		terminal->websocket = websocket_accept(req->http, &hooks, req);
}

static void
on_output(enum epp_channel, const char *bytes, size_t len, void *arg)
{
	struct request *req = arg;
	struct terminal *terminal = req->state;
	struct abx_error err;

	if (!websocket_send(terminal->websocket, bytes, len) &&
	    request_hold_flow(req, websocket_backlog(terminal->websocket), &err) < 0)
		fail(terminal, &err);
}

static void
on_ended(json_object *result, const struct abx_error *err, void *arg)
{
	struct request *req = arg;
	struct terminal *terminal = req->state;
	json_object *exit_code = js_get(result, "exit_code");
	auto_free char *reason =
	    js_is(exit_code, json_type_int) ? xformat("exit %s", js_as_text(exit_code)) : xstrdup("");

	if (terminal->websocket == NULL) {
		request_fail(req, err);
	} else if (err != NULL) {
		fail(terminal, err);
	} else {
		hang_up(terminal);
		websocket_close(terminal->websocket, CLOSE_NORMAL, reason);
	}
}

int
terminal_start(struct request *req, struct abx_error *err)
{
	static const struct flow_sink sink = { .opened = on_opened, .data = on_output, .done = on_ended };
	const uint64_t piping = EPP_PTY_PIPE | EPP_PROCESS_FEED;
	const char *shell = NULL;
	int64_t cols = 80, rows = 24;

	if (!websocket_requested(req->http)) {
		error_set(err, ABX_NO_ROUTE, "the terminal is only for a WebSocket upgrade");
		return error_suggest(err, "Connect with a WebSocket client, or run `abx sandbox attach`.");
	}
	if (js_read_text(req->query, err, JS_FIELD("cols", &cols, .min = 1, .max = SIZE_MAX_CELLS),
		JS_FIELD("rows", &rows, .min = 1, .max = SIZE_MAX_CELLS), JS_FIELD("shell", &shell)) < 0)
		return -1;

	struct terminal *terminal = request_new_state(req, sizeof(*terminal), terminal_release);
	auto_json json_object *params = request_params(req, JS_INT("cols", cols), JS_INT("rows", rows));
	terminal->req = req;
	terminal->piped = (req->child->capabilities & piping) == piping;
	TAILQ_INIT(&terminal->queue);
	req->flow.sink = &sink;
	if (terminal->piped) {
		js_set(params, JS_OPTIONAL(JS_STR("shell", is_set(shell) ? shell : NULL)));
		return flow_start_piped(&req->flow, req->child, "pty.pipe", params, FLOW_PIPE(EPP_OUT), 0, err);
	}
	/* Plain EPP/1 cannot choose a shell, so only the API's default passes. */
	if (is_set(shell) && !streq(shell, "/bin/bash"))
		return error_set(err, ABX_UNSUPPORTED, "this provider cannot choose the terminal's \"shell\"");
	flow_start_noticed(&req->flow, req->child, "pty.open", params, 0);
	return 0;
}
