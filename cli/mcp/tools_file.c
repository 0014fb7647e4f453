/* The tools for files in a sandbox. */
#include <inttypes.h>

#include "cli/http.h"
#include "cli/mcp/tools.h"
#include "epp/base64.h"
#include "epp/text.h"

#define DEPTH_MAX 64

#define PATH_PARAMETER \
	PARAMETER("path", "string", "Absolute, or from the sandbox's working directory", .required = true)
#define ENCODING_PARAMETER \
	PARAMETER( \
	    "encoding", "string", "base64 for exact bytes (default: utf-8)", .choices = JS_CHOICES("utf-8", "base64"))

static bool
is_base64(const struct tool_call *call)
{
	return streq(js_as_text(js_get(call->arguments, "encoding")), "base64");
}

static int
read_image(struct tool_call *call, const char *path, struct abx_error *err)
{
	auto_buf struct buf image = { 0 };

	if (http_read_file(&call->connection, path, 0, IMAGE_BYTES_MAX + 1, &image, err) < 0)
		return -1;
	if (image.len > IMAGE_BYTES_MAX || image_type(&image) == NULL) {
		error_set(err, ABX_TOO_LARGE, "%s is an image of over %zu MiB", path, IMAGE_BYTES_MAX / MIB);
		return error_suggest(err, "Scale it down first.");
	}
	call_show_image(call, &image);
	return 0;
}

static int
describe_rest(struct tool_call *call, const char *path, int64_t next, struct buf *notes, struct abx_error *err)
{
	auto_json json_object *entry = NULL;

	if (http_call(&call->connection, &entry, err, "GET", "/files/info", .path = path) < 0)
		return -1;

	auto_free char *words = xformat("cut: the file has %s bytes; for more, read it with offset %" PRId64,
	    js_as_text(js_get(entry, "size")), next);
	remark(notes, words);
	return 0;
}

/* The content is a block of its own, so that no remark passes for a part of the file. */
static int
handle_read(struct tool_call *call, struct abx_error *err)
{
	bool encodes = is_base64(call);
	size_t page = encodes ? call->options->output_max / 4 * 3 : call->options->output_max;
	auto_buf struct buf bytes = { 0 };
	auto_buf struct buf base64 = { 0 };
	auto_buf struct buf notes = { 0 };
	const char *path;
	int64_t offset = 0;

	if (js_read(call->arguments, err, JS_FIELD("path", &path, .required = true), JS_FIELD("offset", &offset)) < 0 ||
	    http_read_file(&call->connection, path, offset, page + 1, &bytes, err) < 0)
		return -1;
	if (!encodes && offset == 0 && image_type(&bytes) != NULL)
		return read_image(call, path, err);
	if (bytes.len > page) {
		bytes.len = page - (encodes ? 0 : utf8_unfinished(bytes.data, page));
		if (describe_rest(call, path, offset + (int64_t)bytes.len, &notes, err) < 0)
			return -1;
	}

	if (bytes.len == 0) {
		remark(&notes, offset == 0 ? "the file is empty" : "the file ends before this offset");
	} else if (encodes) {
		base64_add(&base64, bytes.data, bytes.len);
		call_say(call, base64.data, base64.len);
	} else {
		call_say(call, bytes.data, bytes.len);
		if (!utf8_valid(bytes.data, bytes.len))
			remark(&notes, "bytes that are not UTF-8 are replaced; the encoding base64 keeps them");
	}
	if (notes.len > 0)
		call_say(call, notes.data, notes.len);
	return 0;
}

static int
handle_write(struct tool_call *call, struct abx_error *err)
{
	auto_buf struct buf decoded = { 0 };
	struct js_bytes content;
	const char *path;

	if (js_read(call->arguments, err, JS_FIELD("path", &path, .required = true),
		JS_FIELD("content", &content, .required = true)) < 0)
		return -1;
	if (is_base64(call)) {
		if (!base64_parse(&decoded, content.data, content.len))
			return error_set(err, ABX_BAD_VALUE, "\"content\" is not base64 on one line");
		content = (struct js_bytes){ buf_text(&decoded), decoded.len };
	}

	auto_exchange struct exchange *exchange =
	    exchange_open(&call->connection, err, "PUT", "/files/content", .path = path, .streams_body = true);
	if (exchange == NULL || exchange_write(exchange, content.data, content.len, err) < 0 ||
	    exchange_finish(exchange, NULL, err) < 0)
		return -1;

	auto_free char *text = xformat("Wrote %zu bytes to %s", content.len, path);
	call_say_text(call, text);
	return 0;
}

static char *
describe_entry(json_object *entry)
{
	const char *path = js_as_text(js_get(entry, "path")), *target = js_as_string(js_get(entry, "symlink_target"));
	auto_buf struct buf line = { 0 };

	if (is_set(target))
		buf_printf(&line, "%s -> %s", path, target);
	else if (streq(js_as_text(js_get(entry, "type")), "directory"))
		buf_printf(&line, "%s/", path);
	else
		buf_printf(&line, "%s (%s bytes)", path, js_as_text(js_get(entry, "size")));
	return text_printable(line.data, line.len);
}

static int
handle_list(struct tool_call *call, struct abx_error *err)
{
	auto_json json_object *listing = NULL;
	auto_buf struct buf text = { 0 };
	const char *path = "";
	int64_t depth = 1;

	if (js_read(call->arguments, err, JS_FIELD("path", &path), JS_FIELD("depth", &depth)) < 0)
		return -1;

	auto_free char *query = xformat("depth=%" PRId64, depth);
	if (http_call(
		&call->connection, &listing, err, "GET", "/files/list", is_set(path) ? path : ".", .query = query) < 0)
		return -1;

	json_object *entries = js_get(listing, "entries");
	js_foreach (entry, entries) {
		auto_free char *line = describe_entry(entry);

		if (text.len + strlen(line) >= call->options->output_max) {
			buf_printf(&text, "[cut: %zu of %zu entries are shown; list a subfolder, or use find]",
			    entry_index, js_count(entries));
			break;
		}
		buf_printf(&text, "%s\n", line);
	}
	call_say_text(call, text.len > 0 ? buf_text(&text) : "[the folder is empty]");
	return 0;
}

const struct tool tool_read_file = {
	.name = "read_file",
	.title = "Read a file",
	.description =
	    "Read a file in the sandbox. A long one comes in parts. A PNG, JPEG, GIF or WebP comes as an image.",
	.parameters = PARAMETERS(PATH_PARAMETER,
	    PARAMETER("offset", "integer", .description = "The byte to start at (default: 0)"), ENCODING_PARAMETER),
	.effect = TOOL_READS,
	.target = TOOL_ANY_SANDBOX,
	.handler = handle_read,
};

const struct tool tool_write_file = {
	.name = "write_file",
	.title = "Write a file",
	.description = "Create or replace a file in the sandbox, making its folders.",
	.parameters = PARAMETERS(
	    PATH_PARAMETER, PARAMETER("content", "string", "All of its content", .required = true), ENCODING_PARAMETER),
	.effect = TOOL_MAY_DESTROY,
	.target = TOOL_ANY_SANDBOX,
	.handler = handle_write,
};

const struct tool tool_list_files = {
	.name = "list_files",
	.title = "List files",
	.description = "List a folder in the sandbox.",
	.parameters = PARAMETERS(PARAMETER("path", "string", .description = "Default: the sandbox's working directory"),
	    PARAMETER("depth", "integer", "How many levels to list (default: 1)", .min = 1, .max = DEPTH_MAX)),
	.effect = TOOL_READS,
	.target = TOOL_ANY_SANDBOX,
	.handler = handle_list,
};
