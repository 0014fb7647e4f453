#include "cli/e2b/call.h"

#include "cli/e2b/fault.h"
#include "cli/e2b/request.h"
#include "epp/envelope.h"

#define INBOX_HIGH (256 * KIB)

static size_t
on_body(const char *bytes, size_t len, void *owner)
{
	struct call *call = owner;

	if (call->inbox.len >= INBOX_HIGH)
		return 0;
	buf_add(&call->inbox, bytes, len);
	fiber_wake(call->fiber);
	return len;
}

static void
on_body_end(void *owner)
{
	struct call *call = owner;

	call->body_ended = true;
	fiber_wake(call->fiber);
}

int
call_wait(int ms, struct abx_error *err)
{
	return fiber_wait(-1, 0, ms) < 0 ? error_set(err, ABX_INTERNAL, "the client has gone") : 0;
}

ssize_t
call_read(void *arg, const void **ret_bytes, struct abx_error *err)
{
	struct call *call = arg;
	struct buf spent = call->lent;

	while (call->http == NULL || (call->inbox.len == 0 && !call->body_ended))
		if (call_wait(FIBER_FOREVER, err) < 0)
			return -1;
	call->lent = call->inbox;
	call->inbox = (struct buf){ .data = spent.data, .capacity = spent.capacity };
	if (call->lent.len >= INBOX_HIGH)
		http_read_more(call->http);
	*ret_bytes = call->lent.data;
	return (ssize_t)call->lent.len;
}

static int
read_message(struct call *call, struct abx_error *err)
{
	auto_buf struct buf text = { 0 };
	const void *bytes;
	ssize_t len;

	while ((len = call_read(call, &bytes, err)) > 0) {
		if (text.len + len > ENVELOPE_MAX)
			return error_set(
			    err, ABX_TOO_LARGE, "the body is over the limit of %zu MiB", ENVELOPE_MAX / MIB);
		buf_add(&text, bytes, len);
	}
	if (len == 0)
		call->body = request_message(buf_text(&text), text.len, call->route->style == CALL_STREAM, err);
	return call->body != NULL ? 0 : -1;
}

int
call_reply_text(struct call *call, int status, const char *type, struct buf *taken)
{
	if (call->http != NULL)
		http_reply(call->http, status, type, taken);
	buf_release(taken);
	return 0;
}

int
call_reply(struct call *call, int status, json_object *answer)
{
	auto_json json_object *consumed = answer;
	struct buf text = { 0 };

	if (consumed != NULL)
		js_write(&text, consumed);
	return call_reply_text(call, status, consumed != NULL ? "application/json" : NULL, &text);
}

static void
on_drained(void *owner)
{
	struct call *call = owner;

	call->congested = false;
	fiber_wake(call->fiber);
}

void
call_stream(struct call *call, const char *type, int64_t length)
{
	call->streaming = true;
	if (call->http != NULL)
		http_stream(call->http, type, length, on_drained);
}

static int
flush(struct call *call, struct abx_error *err)
{
	call->congested = call->http == NULL || !http_flush(call->http);
	while (call->congested)
		if (call_wait(FIBER_FOREVER, err) < 0)
			return -1;
	return 0;
}

int
call_write(struct call *call, const void *bytes, size_t len, struct abx_error *err)
{
	if (call->http != NULL)
		buf_add(http_output(call->http), bytes, len);
	return flush(call, err);
}

static void
add_message(struct call *call, enum envelope_kind kind, const char *before, struct js_bytes text, const char *after)
{
	if (call->http == NULL)
		return;

	struct buf *out = http_output(call->http);
	if (call->route->style == CALL_STREAM)
		envelope_add_head(out, kind, strlen(before) + text.len + strlen(after));
	buf_add_text(out, before);
	buf_add(out, text.data, text.len);
	buf_add_text(out, after);
	if (call->route->style == CALL_CODE)
		buf_add_text(out, "\n");
}

static void
add_json(struct call *call, enum envelope_kind kind, json_object *message)
{
	auto_json json_object *consumed = message;
	auto_buf struct buf text = { 0 };

	js_write(&text, consumed);
	add_message(call, kind, "", (struct js_bytes){ text.data, text.len }, "");
}

int
call_send(struct call *call, json_object *message, struct abx_error *err)
{
	add_json(call, ENVELOPE_MESSAGE, message);
	return flush(call, err);
}

int
call_send_between(struct call *call, const char *before, struct js_bytes text, const char *after, struct abx_error *err)
{
	add_message(call, ENVELOPE_MESSAGE, before, text, after);
	return flush(call, err);
}

static void
keep_alive(void *arg)
{
	struct call *call = arg;

	if (call->http != NULL && http_backlog(call->http) == 0) {
		add_message(call, ENVELOPE_MESSAGE, call->keepalive_message, (struct js_bytes){ "", 0 }, "");
		http_flush(call->http);
	}
	timer_start(&call->keepalive, call->keepalive_s * 1000);
}

void
call_open_messages(struct call *call, const char *keepalive)
{
	call_stream(call, call->route->style == CALL_STREAM ? ENVELOPE_TYPE : "application/x-ndjson", -1);
	if (call->http != NULL)
		http_commit(call->http);
	call->keepalive_message = keepalive;
	timer_init(&call->keepalive, keep_alive, call);
	timer_start(&call->keepalive, call->keepalive_s * 1000);
}

/* error is consumed, and NULL for success. */
static void
finish_stream(struct call *call, json_object *error)
{
	if (call->route->style == CALL_STREAM)
		add_json(call, ENVELOPE_END, js_object(JS_OPTIONAL(JS_OWN("error", error))));
	if (call->http != NULL)
		http_finish(call->http);
}

void
call_fail(struct call *call, const struct abx_error *err)
{
	enum call_style style = call->route->style;
	auto_free char *message = fault_message(err);
	struct buf text = { 0 };
	int status = fault_status(err);

	if (err->code == ABX_NO_SANDBOX && call->memo != NULL)
		memo_forget(call->memo);
	if (err->code == ABX_NO_SANDBOX && style != CALL_CONTROL) {
		/* As E2B's proxy does.  It breaks a stream off, upon which the SDKs ask whether the sandbox lives. */
		call_reply(call, 502, fault_gone(message));
	} else if (style == CALL_STREAM && status != 401) {
		if (!call->streaming)
			call_stream(call, ENVELOPE_TYPE, -1);
		finish_stream(call, fault_connect(err, message, &status));
	} else if (style == CALL_STREAM || style == CALL_UNARY) {
		json_object *error = fault_connect(err, message, &status);

		call_reply(call, status, error);
	} else if (style == CALL_CODE) {
		buf_add_text(&text, message);
		call_reply_text(call, status, "text/plain; charset=utf-8", &text);
	} else {
		call_reply(call, status, js_object(JS_INT("code", status), JS_STR("message", message)));
	}
}

int
call_unimplemented(struct abx_error *err, const char *what)
{
	return error_set(err, ABX_UNSUPPORTED, "abx's E2B gateway does not implement %s", what);
}

static void
free_if_done(struct call *call)
{
	if (call->http != NULL || call->fiber != NULL)
		return;
	js_release(&call->path);
	js_release(&call->query);
	js_release(&call->body);
	memo_release(&call->memo);
	buf_release(&call->inbox);
	buf_release(&call->lent);
	free(call->user);
	free(call);
}

static void
run(void *arg)
{
	struct call *call = arg;
	struct abx_error err;

	if (call->http != NULL) {
		if ((call->route->style != CALL_PLAIN && read_message(call, &err) < 0) ||
		    call->route->handle(call, &err) < 0)
			call_fail(call, &err);
		else if (call->streaming)
			finish_stream(call, NULL);
	}
	watch_stop(&call->keepalive);
	call->fiber = NULL;
	free_if_done(call);
}

void
call_start(struct call *call)
{
	static const struct http_reader reader = { on_body, on_body_end };

	call->fiber = fiber_start(run, call);
	http_read(call->http, &reader);
}

void
call_end(void *arg)
{
	struct call *call = arg;

	call->http = NULL;
	fiber_cancel(call->fiber);
	free_if_done(call);
}
