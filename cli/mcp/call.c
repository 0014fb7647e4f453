#include "cli/mcp/call.h"

#include "epp/base64.h"

void
call_release(struct tool_call *call)
{
	js_release(&call->arguments);
	js_release(&call->content);
	connection_release(&call->connection);
}

void
call_say(struct tool_call *call, const char *bytes, size_t len)
{
	js_append(call->content, js_object(JS_STR("type", "text"), JS_OWN("text", js_string_len(bytes, len))));
}

void
call_say_text(struct tool_call *call, const char *text)
{
	call_say(call, text, strlen(text));
}

void
call_say_record(struct tool_call *call, json_object *consumed)
{
	call_say_text(call, js_print(consumed, NULL));
	js_release(&consumed);
}

void
call_say_error(struct tool_call *call, const struct abx_error *err)
{
	/* The stock suggestions are about the command line, which the model does not have. */
	auto_free char *text = xformat(
	    "[%s] %s%s%s", error_kinds[err->code].code, err->msg, is_set(err->suggestion) ? "\n" : "", err->suggestion);

	call_say_text(call, text);
	call->failed = true;
}

const char *
image_type(const struct buf *start)
{
	static const struct {
		const char *type, *magic;
		size_t at;
	} formats[] = {
		{ "image/png", "\x89PNG\r\n\x1a\n", 0 },
		{ "image/jpeg", "\xff\xd8\xff", 0 },
		{ "image/gif", "GIF87a", 0 },
		{ "image/gif", "GIF89a", 0 },
		{ "image/webp", "WEBPVP8", 8 },
	};

	for (size_t i = 0; i < countof(formats); i++) {
		size_t len = strlen(formats[i].magic);

		if (start->len >= formats[i].at + len &&
		    memcmp(start->data + formats[i].at, formats[i].magic, len) == 0)
			return formats[i].type;
	}
	return NULL;
}

void
call_show_image(struct tool_call *call, const struct buf *image)
{
	auto_buf struct buf base64 = { 0 };

	base64_add(&base64, image->data, image->len);
	js_append(call->content,
	    js_object(
		JS_STR("type", "image"), JS_STR("mimeType", image_type(image)), JS_STR("data", buf_text(&base64))));
}

void
remark(struct buf *text, const char *words)
{
	buf_printf(text, "%s[%s]", text->len > 0 && text->data[text->len - 1] != '\n' ? "\n" : "", words);
}
