#include "cli/e2b/events.h"

#include <inttypes.h>

#include "epp/base64.h"

static int
send_event(struct call *call, const char *kind, json_object *event, struct abx_error *err)
{
	return call_send(call, js_object(JS_OWN("event", js_object(JS_OWN(kind, event)))), err);
}

int
events_start(struct call *call, int64_t pid, struct abx_error *err)
{
	call_open_messages(call, "{\"event\":{\"keepalive\":{}}}");
	return send_event(call, "start", js_object(JS_INT("pid", pid)), err);
}

int
events_base64(struct call *call, enum events_channel channel, struct js_bytes base64, struct abx_error *err)
{
	static const char *const openings[] = {
		[EVENTS_STDOUT] = "{\"event\":{\"data\":{\"stdout\":\"",
		[EVENTS_STDERR] = "{\"event\":{\"data\":{\"stderr\":\"",
		[EVENTS_PTY] = "{\"event\":{\"data\":{\"pty\":\"",
	};

	return base64.len > 0 ? call_send_between(call, openings[channel], base64, "\"}}}", err) : 0;
}

int
events_bytes(struct call *call, enum events_channel channel, const char *bytes, size_t len, struct abx_error *err)
{
	auto_buf struct buf encoded = { 0 };

	base64_add(&encoded, bytes, len);
	return events_base64(call, channel, (struct js_bytes){ encoded.data, encoded.len }, err);
}

int
events_end(struct call *call, int64_t exit_code, struct abx_error *err)
{
	auto_free char *status = xformat("exit status %" PRId64, exit_code);

	return send_event(call, "end",
	    js_object(JS_INT("exitCode", (int32_t)exit_code), JS_BOOL("exited", true), JS_STR("status", status),
		JS_OPTIONAL(JS_STR("error", exit_code != 0 ? status : NULL))),
	    err);
}
