#include "engine/api/events.h"

#include "engine/api/output.h"
#include "epp/text.h"

static void
events_release(void *state)
{
	buf_release(&((struct lines *)state)->pending);
}

static void
on_opened(json_object *, void *arg)
{
	struct request *req = arg;

	http_stream(req->http, "text/event-stream", -1, request_resume_flow);
	buf_add_text(http_output(req->http), ": watching\n\n");
}

static void
add_string(struct buf *out, const char *key, const char *text)
{
	buf_printf(out, text != NULL ? ",\"%s\":\"" : ",\"%s\":null", key);
	if (text != NULL) {
		text_escape(out, text, strlen(text));
		buf_add_text(out, "\"");
	}
}

static int
send_event(struct request *req, json_object *event, struct abx_error *err)
{
	struct buf *out = http_output(req->http);
	const char *type, *path, *old_path = NULL;
	double timestamp = (double)wall_ms() / 1000;

	if (js_read(event, err,
		JS_FIELD("type", &type, .required = true,
		    .choices = JS_CHOICES("created", "modified", "deleted", "renamed")),
		JS_FIELD("path", &path, .required = true), JS_FIELD("old_path", &old_path),
		JS_FIELD("timestamp", &timestamp)) < 0)
		return error_recode(err, ABX_PROTOCOL, "the provider's event");
	buf_printf(out, "data: {\"type\":\"%s\"", type);
	add_string(out, "path", path);
	add_string(out, "old_path", old_path);
	buf_printf(out, ",\"timestamp\":%.3f}\n\n", timestamp);
	return 0;
}

static void
on_done(json_object *, const struct abx_error *err, void *arg)
{
	struct request *req = arg;

	if (req->flow.opened)
		output_end_events(req, err);
	else
		request_fail(req, err);
}

static void
on_data(enum epp_channel, const char *bytes, size_t len, void *arg)
{
	struct request *req = arg;
	struct abx_error err;

	if (request_each_line(req, req->state, bytes, len, send_event, &err) < 0)
		output_end_events(req, &err);
	else if (!http_flush(req->http))
		flow_pause(&req->flow, true);
}

int
events_start(struct request *req, struct abx_error *err)
{
	static const struct flow_sink sink = { .opened = on_opened, .data = on_data, .done = on_done };
	bool recursive = false;
	const char *path;

	if (request_require(req, EPP_FILES_EVENTS, err) < 0 ||
	    js_read_text(
		req->query, err, JS_FIELD("path", &path, .required = true), JS_FIELD("recursive", &recursive)) < 0)
		return -1;

	auto_json json_object *params = request_params(req, JS_STR("path", path), JS_BOOL("recursive", recursive));
	request_new_state(req, sizeof(struct lines), events_release);
	req->flow.sink = &sink;
	return flow_start_piped(&req->flow, req->child, "files.watch", params, FLOW_PIPE(EPP_OUT), 0, err);
}
