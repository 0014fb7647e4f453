/* Commands that are under way: listing, signals, input, and attaching again. */
#include <signal.h>

#include "engine/api/output.h"
#include "engine/api/router.h"
#include "engine/api/terminal.h"
#include "engine/api/transfer.h"
#include "engine/state/record.h"
#include "epp/base64.h"
#include "epp/text.h"

#define SIGNAL_MAX 64

/* The params of a call about the path's process.  Digits are a number; anything else is the provider's own name. */
static json_object *
process_params(struct request *req, struct abx_error *err)
{
	const char *text;
	int64_t number;

	if (js_read(req->path, err, JS_FIELD("pid", &text, .required = true)) < 0)
		return NULL;

	bool numeric = text[strspn(text, "0123456789")] == '\0' && text_to_int(text, &number);
	return request_params(req, JS_OWN("pid", numeric ? js_int(number) : js_string(text)));
}

static json_object *
convert_list(json_object *result, struct abx_error *err)
{
	json_object *processes = record_list(result, "processes", record_process_info, err);

	return processes == NULL ? NULL : js_object(JS_OWN("processes", processes));
}

static int
send_signal(struct request *req, int64_t number, struct abx_error *err)
{
	json_object *params = process_params(req, err);

	if (params == NULL)
		return -1;
	js_set(params, JS_INT("signal", number));
	return request_call(req, "process.signal", params, request_answer);
}

static int
handle_signal(struct request *req, struct abx_error *err)
{
	int64_t number = SIGTERM;

	if (js_read(req->body, err, JS_FIELD("signal", &number, .max = SIGNAL_MAX)) < 0)
		return -1;
	return send_signal(req, number, err);
}

static int
handle_kill(struct request *req, struct abx_error *err)
{
	return send_signal(req, SIGKILL, err);
}

static int
handle_stdin_json(struct request *req, struct abx_error *err)
{
	auto_json json_object *params = process_params(req, err);
	auto_buf struct buf bytes = { 0 };
	struct js_bytes data = { "", 0 };
	const char *encoding = "utf-8";
	bool closes = false;

	if (params == NULL ||
	    js_read(req->body, err, JS_FIELD("data", &data), JS_FIELD("close", &closes),
		JS_FIELD("encoding", &encoding, .choices = OUTPUT_ENCODINGS)) < 0)
		return -1;
	if (!streq(encoding, "base64"))
		buf_add(&bytes, data.data, data.len);
	else if (!base64_parse(&bytes, data.data, data.len))
		return error_set(err, ABX_BAD_VALUE, "\"data\" is not base64");

	if (req->child->capabilities & EPP_PROCESS_FEED) {
		js_set(params, JS_BOOL("close", closes));
		return transfer_send_bytes(req, "process.feed", params, &bytes, err);
	}
	if (closes || !utf8_valid(bytes.data, bytes.len))
		return request_require(req, EPP_PROCESS_FEED, err);
	js_set(params, JS_OWN("data", js_string_len(bytes.data, bytes.len)));
	return request_call(req, "process.stdin", take(&params), request_answer);
}

static int
handle_stdin_raw(struct request *req, struct abx_error *err)
{
	auto_json json_object *params = process_params(req, err);
	bool closes = false;

	if (params == NULL || js_read_text(req->query, err, JS_FIELD("close", &closes)) < 0)
		return -1;
	js_set(params, JS_BOOL("close", closes));
	return transfer_send_body(req, "process.feed", params, 0, err);
}

static int
read_last_event_id(struct request *req, int64_t offsets[2], struct abx_error *err)
{
	const char *header = http_header(req->http, "Last-Event-ID");
	auto_free char *copy = xstrdup(is_set(header) ? header : "0-0");
	char *second = copy, *first = strsep(&second, "-");

	if (second != NULL && text_to_int(first, &offsets[EPP_OUT]) && text_to_int(second, &offsets[EPP_ERR]) &&
	    offsets[EPP_ERR] >= 0)
		return 0;
	return error_set(err, ABX_BAD_VALUE, "Last-Event-ID must be the id of one of this command's events");
}

static int
handle_attach(struct request *req, struct abx_error *err)
{
	auto_json json_object *params = process_params(req, err);
	const char *encoding = "utf-8";
	int64_t offsets[2] = { 0, 0 };

	if (params == NULL || read_last_event_id(req, offsets, err) < 0 ||
	    js_read(req->query, err, JS_FIELD("encoding", &encoding, .choices = OUTPUT_ENCODINGS)) < 0)
		return -1;
	js_set(params, JS_INT("out_offset", offsets[EPP_OUT]), JS_INT("err_offset", offsets[EPP_ERR]));
	output_stream(req, streq(encoding, "base64"), offsets);
	return flow_start_piped(
	    &req->flow, req->child, "process.attach", params, FLOW_PIPE(EPP_OUT) | FLOW_PIPE(EPP_ERR), 0, err);
}

const struct route process_routes[] = {
	{ "GET", "/sandboxes/:id/processes", ROUTE_SANDBOX, EPP_PROCESSES, .call = "process.list",
	    .convert = convert_list },
	{ "DELETE", "/sandboxes/:id/processes/:pid", ROUTE_SANDBOX, EPP_PROCESSES, .handle = handle_kill },
	{ "POST", "/sandboxes/:id/processes/:pid/signal", ROUTE_SANDBOX, EPP_PROCESSES, .handle = handle_signal },
	{ "POST", "/sandboxes/:id/processes/:pid/stdin", ROUTE_SANDBOX, EPP_PROCESSES, .handle = handle_stdin_json },
	{ "PUT", "/sandboxes/:id/processes/:pid/stdin", ROUTE_SANDBOX, EPP_PROCESS_FEED, handle_stdin_raw,
	    .raw_body = true },
	{ "GET", "/sandboxes/:id/processes/:pid/stream", ROUTE_SANDBOX, EPP_PROCESS_ATTACH, .handle = handle_attach },
	{ "GET", "/sandboxes/:id/terminal", ROUTE_SANDBOX, EPP_PTY, .handle = terminal_start },
	{ 0 },
};
