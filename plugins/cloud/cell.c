#include "plugins/cloud/cell.h"

#include "epp/text.h"

#define TEXT_MAX (256 * KIB)

void
cell_keep_value(json_object *result, struct js_bytes text)
{
	if (text.len > TEXT_MAX) {
		text.len = TEXT_MAX - utf8_unfinished(text.data, TEXT_MAX);
		js_set(result, JS_BOOL("truncated", true));
	}
	js_set(result, JS_OWN("text", js_string_len(text.data, text.len)));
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

int
cell_report_exception(
    struct epp_call *call, const char *name, const char *value, const char *traceback, struct abx_error *err)
{
	auto_buf struct buf text = { 0 };

	add_uncoloured(&text, traceback ?: "");
	buf_add_text(&text, text.len > 0 && text.data[text.len - 1] != '\n' ? "\n" : "");
	if (strstr(buf_text(&text), name ?: "Error") == NULL)
		buf_printf(&text, "%s: %s\n", name ?: "Error", value ?: "");
	js_set(call->result, JS_INT("exit_code", 1));
	return epp_write(call, EPP_ERR, text.data, text.len, err);
}
