/* The methods of plain EPP/1, answered by the provider's streaming ones with the bytes carried in JSON. */
#include "epp/base64.h"
#include "epp/call.h"
#include "epp/text.h"

/* What fits in one line: a file as base64, and two streams of text in which each byte may become six. */
#define FILE_MAX (EPP_LINE_MAX / 4 * 3 - KIB)
#define RUN_OUTPUT_MAX (EPP_LINE_MAX / 16)
#define NOTIFICATION_MAX (256 * KIB)
#define TIMED_OUT_STATUS 124

struct carried {
	struct buf streams[EPP_CHANNEL_COUNT];
	size_t input_used, output_max;
	bool truncates, truncated;
	json_object *pid;
};

#define auto_carried __attribute__((cleanup(carried_release)))

static void
carried_release(struct carried *carried)
{
	for (int channel = 0; channel < EPP_CHANNEL_COUNT; channel++)
		buf_release(&carried->streams[channel]);
	js_release(&carried->pid);
}

static int
open_quietly(struct call *, json_object *, struct abx_error *)
{
	return 0;
}

static int
keep_output(struct call *call, enum epp_channel channel, const char *bytes, size_t len, struct abx_error *err)
{
	struct carried *carried = call->carried;
	size_t room = carried->output_max - carried->streams[channel].len;

	if (len > room && !carried->truncates)
		return error_set(err, ABX_CONFIG, "the result is over the %zu bytes that plain EPP/1 can carry",
		    carried->output_max);
	carried->truncated |= len > room;
	buf_add(&carried->streams[channel], bytes, min_size(len, room));
	return 0;
}

static ssize_t
give_input(struct call *call, char *bytes, size_t capacity, struct abx_error *)
{
	struct carried *carried = call->carried;
	struct buf *input = &carried->streams[EPP_IN];
	size_t len = min_size(capacity, input->len - carried->input_used);

	memcpy(bytes, buf_text(input) + carried->input_used, len);
	carried->input_used += len;
	return (ssize_t)len;
}

static const struct carrier in_memory = { open_quietly, keep_output, .read = give_input };

static int
delegate(struct epp_call *public, const char *method, const struct carrier *carrier, struct carried *carried,
    struct abx_error *err)
{
	struct call *call = call_of(public);

	call->carrier = carrier;
	call->carried = carried;
	public->method = method;
	return serve_find(method)->run(public, err);
}

static void
replace_result(struct epp_call *call, json_object *result)
{
	js_release(&call->result);
	call->result = result;
}

static int
exec_run(struct epp_call *call, struct abx_error *err)
{
	auto_carried struct carried carried = { .output_max = RUN_OUTPUT_MAX, .truncates = true };
	const struct buf *out = &carried.streams[EPP_OUT], *errors = &carried.streams[EPP_ERR];

	if (delegate(call, "exec.pipe", &in_memory, &carried, err) < 0)
		return -1;
	replace_result(call,
	    js_object(JS_REF("exit_code", js_get(call->result, "exit_code")),
		JS_OWN("stdout", js_string_len(out->data, out->len)),
		JS_OWN("stderr", js_string_len(errors->data, errors->len)), JS_BOOL("truncated", carried.truncated)));
	return 0;
}

static int
announce_process(struct call *call, json_object *info, struct abx_error *)
{
	struct carried *carried = call->carried;

	carried->pid = js_ref(js_get(info, "pid"));
	call->public.result = js_object(JS_REF("process_id", carried->pid));
	epp_answer(&call->public);
	js_release(&call->public.result);
	return 0;
}

static void
notify_text(struct carried *carried, enum epp_channel channel, size_t held_back)
{
	struct buf *pending = &carried->streams[channel];
	size_t len = pending->len - held_back;

	if (len > 0)
		serve_notify("exec.output",
		    js_object(JS_REF("process_id", carried->pid),
			JS_STR("stream", channel == EPP_ERR ? "stderr" : "stdout"),
			JS_OWN("data", js_string_len(pending->data, len))));
	buf_drop_front(pending, len);
}

static int
notify_output(struct call *call, enum epp_channel channel, const char *bytes, size_t len, struct abx_error *)
{
	struct carried *carried = call->carried;
	struct buf *pending = &carried->streams[channel];

	for (size_t done = 0; done < len; done += NOTIFICATION_MAX) {
		buf_add(pending, bytes + done, min_size(len - done, NOTIFICATION_MAX));
		notify_text(carried, channel, utf8_unfinished(pending->data, pending->len));
	}
	return 0;
}

static int
exec_start(struct epp_call *call, struct abx_error *err)
{
	static const struct carrier as_notifications = { announce_process, notify_output, .read = give_input };
	auto_carried struct carried carried = { 0 };
	int status = delegate(call, "exec.pipe", &as_notifications, &carried, err);

	if (!call_of(call)->answered)
		return status;

	/* After the answer, plain EPP/1 can report a failure only as output and an exit code. */
	if (status < 0) {
		buf_printf(&carried.streams[EPP_ERR], "abx: %s\n", err->msg);
		replace_result(
		    call, js_object(JS_INT("exit_code", err->code == ABX_COMMAND_TIMEOUT ? TIMED_OUT_STATUS : 1)));
	}
	notify_text(&carried, EPP_OUT, 0);
	notify_text(&carried, EPP_ERR, 0);
	serve_notify("exec.exit",
	    js_object(JS_REF("process_id", carried.pid), JS_REF("exit_code", js_get(call->result, "exit_code"))));
	return 0;
}

static int
notify_terminal_output(struct call *call, enum epp_channel, const char *bytes, size_t len, struct abx_error *)
{
	struct carried *carried = call->carried;

	for (size_t done = 0; done < len; done += NOTIFICATION_MAX) {
		auto_buf struct buf encoded = { 0 };

		base64_add(&encoded, bytes + done, min_size(len - done, NOTIFICATION_MAX));
		serve_notify("pty.output",
		    js_object(JS_REF("process_id", carried->pid), JS_STR("data_b64", buf_text(&encoded))));
	}
	return 0;
}

static int
pty_open(struct epp_call *call, struct abx_error *err)
{
	static const struct carrier as_notifications = { announce_process, notify_terminal_output, .read = give_input };
	auto_carried struct carried carried = { 0 };
	int status = delegate(call, "pty.pipe", &as_notifications, &carried, err);

	if (call_of(call)->answered)
		serve_notify("pty.exit", js_object(JS_REF("process_id", carried.pid)));
	return status;
}

/* Run method with the member key of the params as its input. */
static int
delegate_input(struct epp_call *call, const char *method, const char *key, bool is_base64, struct abx_error *err)
{
	auto_carried struct carried carried = { 0 };
	struct js_bytes data = { "", 0 };

	if (js_read(call->params, err, JS_FIELD(key, &data)) < 0)
		return -1;
	if (!is_base64)
		buf_add(&carried.streams[EPP_IN], data.data, data.len);
	else if (!base64_parse(&carried.streams[EPP_IN], data.data, data.len))
		return error_set(err, ABX_BAD_VALUE, "\"%s\" is not base64", key);
	js_remove(call->params, key);
	call_of(call)->has_input = true;
	return delegate(call, method, &in_memory, &carried, err);
}

static int
process_stdin(struct epp_call *call, struct abx_error *err)
{
	return delegate_input(call, "process.feed", "data", false, err);
}

static int
pty_write(struct epp_call *call, struct abx_error *err)
{
	js_set(call->params, JS_REF("pid", js_get(call->params, "process_id")));
	return delegate_input(call, "process.feed", "data_b64", true, err);
}

static int
files_write(struct epp_call *call, struct abx_error *err)
{
	return delegate_input(call, "files.upload", "content_b64", true, err);
}

static int
files_read(struct epp_call *call, struct abx_error *err)
{
	auto_carried struct carried carried = { .output_max = FILE_MAX };
	auto_buf struct buf encoded = { 0 };
	struct buf *content = &carried.streams[EPP_OUT];

	if (delegate(call, "files.download", &in_memory, &carried, err) < 0)
		return -1;
	base64_add(&encoded, buf_text(content), content->len);
	replace_result(
	    call, js_object(JS_STR("content_b64", buf_text(&encoded)), JS_INT("size", (int64_t)content->len)));
	return 0;
}

static int
files_list(struct epp_call *call, struct abx_error *err)
{
	auto_carried struct carried carried = { .output_max = EPP_LINE_MAX };
	auto_json json_object *entries = js_array();
	size_t len;

	if (delegate(call, "files.walk", &in_memory, &carried, err) < 0)
		return -1;

	struct lines lines = { .pending = carried.streams[EPP_OUT] };
	int status = 0;
	for (const char *line; status == 0 && (line = lines_next(&lines, &len)) != NULL;) {
		json_object *entry = js_parse(line, len, err);

		js_append(entries, entry);
		status = entry == NULL ? error_recode(err, ABX_PROTOCOL, "an entry of files.walk") : 0;
	}
	carried.streams[EPP_OUT] = lines.pending;
	replace_result(call, js_object(JS_REF("entries", entries)));
	return status;
}

const struct epp_method *
plain_find(const char *name)
{
	static const struct {
		struct epp_method method;
		const char *needs;
	} stand_ins[] = {
		{ { .name = "exec.run", .run = exec_run }, "exec.pipe" },
		{ { .name = "exec.start", .run = exec_start }, "exec.pipe" },
		{ { .name = "process.stdin", .run = process_stdin }, "process.feed" },
		{ { .name = "pty.open", .run = pty_open }, "pty.pipe" },
		{ { .name = "pty.write", .run = pty_write }, "process.feed" },
		{ { .name = "files.read", .run = files_read }, "files.download" },
		{ { .name = "files.write", .run = files_write }, "files.upload" },
		{ { .name = "files.list", .run = files_list }, "files.walk" },
	};

	for (size_t i = 0; i < countof(stand_ins); i++)
		if (streq(stand_ins[i].method.name, name) && serve_find(stand_ins[i].needs) != NULL)
			return &stand_ins[i].method;
	return NULL;
}
