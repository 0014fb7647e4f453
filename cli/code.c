#include "cli/code.h"

json_object *
code_follow(struct sse *sse, code_sink_fn *sink, void *arg, struct abx_error *err)
{
	for (;;) {
		auto_json json_object *event = NULL;
		int found = sse_next(sse, &event, err);

		if (found == 0)
			error_set(err, ABX_CONNECTION, "the code's output broke off");
		if (found <= 0)
			return NULL;

		const char *type = js_as_text(js_get(event, "type"));
		json_object *text = js_get(event, "data");
		if (streq(type, "exit")) {
			sse_finish(sse);
			return take(&event);
		}
		if (js_as_bytes(text).len > 0 && sink(streq(type, "stderr"), text, arg, err) < 0)
			return NULL;
	}
}
