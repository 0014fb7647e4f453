#include "plugins/cloud/cell.h"

#include <inttypes.h>

#include "epp/text.h"

#define TEXT_MAX (256 * KIB)

int
cell_take_output(const struct cell *cell, json_object *event, struct abx_error *err)
{
	int channel = list_index(JS_CHOICES("stdout", "stderr"), js_as_text(js_get(event, "type")));
	struct js_bytes text = js_as_bytes(js_get(event, "text"));

	return channel >= 0 && text.len > 0 ? epp_write(cell->call, channel, text.data, text.len, err) : 0;
}

void
cell_keep_value(const struct cell *cell, struct js_bytes text)
{
	if (text.len > TEXT_MAX) {
		text.len = TEXT_MAX - utf8_unfinished(text.data, TEXT_MAX);
		js_set(cell->call->result, JS_BOOL("truncated", true));
	}
	js_set(cell->call->result, JS_OWN("text", js_string_len(text.data, text.len)));
}

/* Jupyter colours a traceback for a terminal. */
static void
add_uncoloured(struct buf *out, const char *text)
{
	for (const char *escape; (escape = strstr(text, "\033[")) != NULL; text += *text == 'm') {
		buf_add(out, text, escape - text);
		text = escape + 2 + strspn(escape + 2, "0123456789;");
	}
	buf_add_text(out, text);
}

void
cell_describe_exception(const char *name, const char *value, const char *traceback, struct buf *json)
{
	auto_buf struct buf text = { 0 };

	add_uncoloured(&text, traceback ?: "");

	auto_json json_object *error = js_object(
	    JS_STR("name", name ?: "Error"), JS_STR("value", value ?: ""), JS_STR("traceback", buf_text(&text)));
	js_write(json, error);
}

int
cell_report_exception(
    const struct cell *cell, const char *name, const char *value, const char *traceback, struct abx_error *err)
{
	auto_buf struct buf text = { 0 };

	add_uncoloured(&text, traceback ?: "");
	buf_add_text(&text, text.len > 0 && text.data[text.len - 1] != '\n' ? "\n" : "");
	if (strstr(buf_text(&text), name ?: "Error") == NULL)
		buf_printf(&text, "%s: %s\n", name ?: "Error", value ?: "");
	js_set(cell->call->result, JS_INT("exit_code", 1));
	return epp_write(cell->call, EPP_ERR, text.data, text.len, err);
}

bool
cell_timed_out(const struct cell *cell, struct abx_error *err)
{
	if (err->code != ABX_PROVIDER_TIMEOUT || monotonic_ms() < cell->deadline_ms)
		return false;
	error_set(err, ABX_COMMAND_TIMEOUT, "the code timed out after %" PRId64 " s", cell->timeout_s);
	return true;
}
