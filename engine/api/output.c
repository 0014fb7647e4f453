#include "engine/api/output.h"

#include <inttypes.h>

#include "epp/base64.h"
#include "epp/text.h"

#define COLLECTED_MAX (8 * MIB) /* of each of stdout and stderr */

static const char *const stream_names[] = { [EPP_OUT] = "stdout", [EPP_ERR] = "stderr" };

struct output {
	bool base64, truncated[2];
	struct buf kept[2]; /* all that is collected; in a stream, the start of a character */
	int64_t offsets[2], started_ms;
	output_describe_fn *describe;
};

static void
output_release(void *state)
{
	struct output *output = state;

	buf_release(&output->kept[EPP_OUT]);
	buf_release(&output->kept[EPP_ERR]);
}

static struct output *
output_new(struct request *req, bool base64, const struct flow_sink *sink)
{
	struct output *output = request_new_state(req, sizeof(*output), output_release);

	output->base64 = base64;
	output->started_ms = monotonic_ms();
	req->flow.sink = sink;
	return output;
}

static void
add_encoded(struct buf *out, const struct output *output, const char *bytes, size_t len)
{
	if (output->base64)
		base64_add(out, bytes, len);
	else
		text_escape(out, bytes, len);
}

/* Settle how the command ended: NULL with its exit code, or the error. */
static const struct abx_error *
read_exit(json_object *result, const struct abx_error *err, int64_t *ret_code, struct abx_error *fault)
{
	*ret_code = 0;
	if (err == NULL &&
	    js_read(result, fault,
		JS_FIELD("exit_code", ret_code, .required = true, .min = INT32_MIN, .max = UINT32_MAX)) < 0) {
		rpc_blame(fault);
		return fault;
	}
	/* Plugins in Python report death by a signal as its negative. */
	if (*ret_code < 0 && *ret_code >= -64)
		*ret_code = 128 - *ret_code;
	return err;
}

static void
collect_data(enum epp_channel channel, const char *bytes, size_t len, void *arg)
{
	struct output *output = ((struct request *)arg)->state;
	struct buf *kept = &output->kept[channel];
	size_t room = output->truncated[channel] ? 0 : COLLECTED_MAX - kept->len;

	buf_add(kept, bytes, min_size(len, room));
	if (len > room && !output->truncated[channel]) {
		output->truncated[channel] = true;
		if (!output->base64)
			kept->len -= utf8_unfinished(kept->data, kept->len);
	}
}

static void
collect_done(json_object *result, const struct abx_error *err, void *arg)
{
	struct request *req = arg;
	struct output *output = req->state;
	auto_buf struct buf body = { 0 };
	struct abx_error fault;
	int64_t exit_code;

	err = read_exit(result, err, &exit_code, &fault);
	if (err != NULL && !req->flow.opened) {
		request_fail(req, err);
		return;
	}
	if (err != NULL)
		request_open_envelope(req, &body, err);
	else
		buf_printf(&body, "{\"exit_code\":%" PRId64 ",\"execution_time\":%.3f", exit_code,
		    (double)(monotonic_ms() - output->started_ms) / 1000);
	if (err == NULL && output->describe != NULL &&
	    output->describe(result, &output->kept[EPP_OUT], &body, &fault) < 0) {
		request_fail_answer(req, NULL, &fault);
		return;
	}
	for (int channel = EPP_OUT; channel <= EPP_ERR; channel++) {
		buf_printf(&body, ",\"%s\":\"", stream_names[channel]);
		add_encoded(&body, output, buf_text(&output->kept[channel]), output->kept[channel].len);
		buf_add_text(&body, "\"");
		buf_release(&output->kept[channel]);
	}

	bool truncated =
	    output->truncated[EPP_OUT] || output->truncated[EPP_ERR] || js_is_bool(js_get(result, "truncated"), true);
	buf_printf(&body, ",\"truncated\":%s}%s", truncated ? "true" : "false", err != NULL ? "}" : "");
	http_reply(req->http, err != NULL ? error_kinds[err->code].http_status : 200, "application/json", &body);
}

void
output_collect(struct request *req, bool base64)
{
	static const struct flow_sink sink = { .data = collect_data, .done = collect_done };

	output_new(req, base64, &sink);
}

void
output_collect_described(struct request *req, output_describe_fn *describe)
{
	output_collect(req, false);
	((struct output *)req->state)->describe = describe;
}

/* An event up to the opening quote of its data.  Its id counts the bytes that it and all before it carry. */
static struct buf *
open_event(struct request *req, const char *type)
{
	struct output *output = req->state;
	struct buf *out = http_output(req->http);

	buf_printf(out, "id: %" PRId64 "-%" PRId64 "\ndata: {\"type\":\"%s\",\"data\":\"", output->offsets[EPP_OUT],
	    output->offsets[EPP_ERR], type);
	return out;
}

static void
close_event(struct buf *out, const char *exit_code, const char *pid, const char *more_members)
{
	buf_printf(out, "\",\"exit_code\":%s,\"pid\":%s,\"timestamp\":null%s}\n\n", exit_code, pid, more_members);
}

static void
send_bytes(struct request *req, enum epp_channel channel, const char *bytes, size_t len)
{
	struct output *output = req->state;

	if (len == 0)
		return;
	output->offsets[channel] += (int64_t)len;

	struct buf *out = open_event(req, stream_names[channel]);
	add_encoded(out, output, bytes, len);
	close_event(out, "null", "null", "");
}

static void
stream_opened(json_object *info, void *arg)
{
	struct request *req = arg;
	struct output *output = req->state;
	int64_t *expected = output->offsets, start[2] = { expected[EPP_OUT], expected[EPP_ERR] };
	struct abx_error fault;

	if (js_read(info, &fault,
		JS_FIELD("out_offset", &start[EPP_OUT], .min = expected[EPP_OUT], .max = INT64_MAX / 2),
		JS_FIELD("err_offset", &start[EPP_ERR], .min = expected[EPP_ERR], .max = INT64_MAX / 2)) < 0) {
		request_fail_answer(req, NULL, &fault);
		return;
	}
	http_stream(req->http, "text/event-stream", -1, request_resume_flow);
	close_event(open_event(req, "stdout"), "null", js_print(js_get(info, "pid"), NULL), "");
	if (memcmp(start, expected, sizeof(start)) != 0) {
		auto_free char *missing = xformat(",\"stdout_bytes\":%" PRId64 ",\"stderr_bytes\":%" PRId64,
		    start[EPP_OUT] - expected[EPP_OUT], start[EPP_ERR] - expected[EPP_ERR]);

		memcpy(expected, start, sizeof(start));
		close_event(open_event(req, "gap"), "null", "null", missing);
	}
}

void
output_end_events(struct request *req, const struct abx_error *err)
{
	struct buf *out = http_output(req->http);

	buf_add_text(out, err != NULL ? "event: error\ndata: " : "event: end\ndata: {");
	if (err != NULL)
		request_open_envelope(req, out, err);
	buf_add_text(out, err != NULL ? "}}\n\n" : "}\n\n");
	op_cancel(&req->flow.op);
	http_finish(req->http);
}

static void
stream_done(json_object *result, const struct abx_error *err, void *arg)
{
	struct request *req = arg;
	struct output *output = req->state;
	auto_buf struct buf more = { 0 };
	struct abx_error fault;
	int64_t exit_code;

	err = read_exit(result, err, &exit_code, &fault);
	if (err == NULL && output->describe != NULL &&
	    output->describe(result, &(struct buf){ 0 }, &more, &fault) < 0) {
		rpc_blame(&fault);
		err = &fault;
	}
	if (!req->flow.opened) {
		request_fail(req, err);
		return;
	}
	/* After a failure the rest of a character may yet come, to a client that attaches again. */
	for (int channel = EPP_OUT; channel <= EPP_ERR && (err == NULL || err->code == ABX_COMMAND_TIMEOUT); channel++)
		send_bytes(req, channel, output->kept[channel].data, output->kept[channel].len);
	if (err == NULL) {
		auto_free char *code = xformat("%" PRId64, exit_code);

		if (js_is_bool(js_get(result, "truncated"), true))
			buf_add_text(&more, ",\"truncated\":true");
		close_event(open_event(req, "exit"), code, "null", buf_text(&more));
	}
	output_end_events(req, err);
}

static void
stream_data(enum epp_channel channel, const char *bytes, size_t len, void *arg)
{
	struct request *req = arg;
	struct output *output = req->state;
	auto_buf struct buf joined = output->kept[channel];
	struct abx_error err;

	output->kept[channel] = (struct buf){ 0 };
	if (joined.len > 0) {
		buf_add(&joined, bytes, len);
		bytes = joined.data;
		len = joined.len;
	}

	size_t unfinished = output->base64 ? 0 : utf8_unfinished(bytes, len);
	send_bytes(req, channel, bytes, len - unfinished);
	buf_add(&output->kept[channel], bytes + len - unfinished, unfinished);
	if (!http_flush(req->http) && request_hold_flow(req, http_backlog(req->http), &err) < 0)
		output_end_events(req, &err);
}

void
output_stream(struct request *req, bool base64, const int64_t offsets[2])
{
	static const struct flow_sink sink = { .opened = stream_opened, .data = stream_data, .done = stream_done };

	memcpy(output_new(req, base64, &sink)->offsets, offsets, 2 * sizeof(*offsets));
}

void
output_stream_described(struct request *req, output_describe_fn *describe)
{
	output_stream(req, false, (int64_t[]){ 0, 0 });
	((struct output *)req->state)->describe = describe;
}
