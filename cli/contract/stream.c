#include "cli/contract/stream.h"

#include "cli/contract/rig.h"
#include "cli/job.h"
#include "epp/base64.h"

#define NOTED_OUTPUT_MAX KIB

void
stream_release(struct stream *stream)
{
	sse_release(&stream->sse);
	buf_release(&stream->out);
	buf_release(&stream->err);
}

json_object *
stream_next_event(struct sse *sse)
{
	json_object *event = NULL;
	struct abx_error err;

	if (!trial_open() || sse->exchange == NULL)
		return NULL;
	if (sse_next(sse, &event, &err) < 0) {
		trial_error(&err);
		exchange_release(&sse->exchange);
	}
	return event;
}

static void
add_output(struct buf *output, const char *name, const char *base64)
{
	size_t start = output->len;

	CHECK(base64_parse(output, base64, strlen(base64)), "%s is not base64", name);
	if (output->len > start && start < NOTED_OUTPUT_MAX) {
		auto_json json_object *text = js_string_len(output->data + start, output->len - start);

		trial_note("< %s %s", name, js_print(text, NULL));
	}
}

static bool
read_event(struct stream *stream)
{
	auto_json json_object *event = stream_next_event(&stream->sse);
	const char *type = member_text(event, "type");

	if (event == NULL)
		return false;
	if (js_get(event, "pid") != NULL)
		stream->pid = trial_format("%s", member_text(event, "pid"));
	if (streq(type, "stdout") || streq(type, "stderr")) {
		add_output(streq(type, "stdout") ? &stream->out : &stream->err, type, member_text(event, "data"));
		return true;
	}
	trial_note("< %s", js_print(event, NULL));
	CHECK(streq(type, "exit"), "output is missing");
	stream->exit_code = strtoll(member_text(event, "exit_code"), NULL, 10);
	stream->exit_count++;
	return true;
}

struct stream
stream_open(const struct http_request *request)
{
	struct stream stream = { .sse.exchange = box_open(request), .pid = "none" };

	read_event(&stream);
	return stream;
}

void
stream_await(struct stream *stream, const char *text)
{
	if (stream->sse.exchange != NULL)
		exchange_limit_wait(stream->sse.exchange, rig.patience_s * 1000);
	while (trial_open() && strstr(buf_text(&stream->out), text) == NULL)
		CHECK(read_event(stream), "the output \"%s\" did not come", text);
	if (stream->sse.exchange != NULL)
		exchange_limit_wait(stream->sse.exchange, INT32_MAX);
}

json_object *
stream_finish(struct stream *stream)
{
	while (read_event(stream))
		continue;
	/* Without an exchange there was an error, which has been dealt with. */
	CHECK(stream->sse.exchange == NULL || (stream->sse.ended && stream->exit_count == 1),
	    "the events should end with one exit, but had %u", stream->exit_count);
	return BODY(JS_OWN("stdout", js_string_len(buf_text(&stream->out), stream->out.len)),
	    JS_OWN("stderr", js_string_len(buf_text(&stream->err), stream->err.len)),
	    JS_INT("exit_code", stream->exit_code));
}

const char *
stream_route(const struct stream *stream, const char *rest)
{
	auto_free char *route = job_route(stream->pid, rest);

	return trial_format("%s", route);
}
