/* The parsers of text. */
#include "cli/install/source.h"
#include "cli/mcp/jsonc.h"
#include "cli/settings/dotenv.h"
#include "engine/api/argv.h"
#include "engine/manifest/schema.h"
#include "engine/state/record.h"
#include "epp/protocol.h"
#include "epp/redact.h"
#include "epp/text.h"
#include "tests/fuzz/fuzz.h"

static void
read_message(json_object *message)
{
	json_object *(*const converters[])(json_object *, struct abx_error *) = { record_sandbox_info, record_file_info,
		record_process_info, record_endpoint };
	auto_json json_object *secrets = js_strings(JS_CHOICES("se\"cr\xc3\xa9t"));
	auto_json json_object *masked = redact_json(secrets, message);
	struct abx_error err;

	require(strstr(js_print(masked, NULL), "se\\\"cr\xc3\xa9t") == NULL);
	epp_error_from_json(js_get(message, "error"), "sandbox.get", &err);
	require(err.code < ABX_CODE_COUNT);
	for (size_t i = 0; i < countof(converters); i++) {
		auto_json json_object *converted = converters[i](js_get(message, "result"), &err);
		const char *text = js_print(converted, NULL);

		require(utf8_valid(text, strlen(text)));
	}
}

void
fuzz_epp_lines(const char *bytes, size_t len)
{
	struct lines lines = { 0 };
	struct abx_error err;

	buf_add(&lines.pending, bytes, len);
	buf_add_text(&lines.pending, "\n");
	for (const char *line; (line = lines_next(&lines, &len)) != NULL;) {
		auto_buf struct buf repaired = { 0 };

		utf8_repair(&repaired, line, len);
		require(utf8_valid(buf_text(&repaired), repaired.len));

		auto_json json_object *message = js_parse(buf_text(&repaired), repaired.len, &err);
		if (message != NULL)
			read_message(message);
	}
	buf_release(&lines.pending);
}

void
fuzz_command_line(const char *bytes, size_t)
{
	struct abx_error err;
	auto_json json_object *argv = argv_from_line(bytes, false, &err);

	require(argv == NULL || js_as_string(js_at(argv, 0)) != NULL);
}

void
fuzz_schema(const char *bytes, size_t len)
{
	struct abx_error err;
	auto_json json_object *pair = js_parse_container(bytes, len, &err);

	if (js_count(pair) == 2 && js_is(pair, json_type_array) && schema_check(js_at(pair, 0), "schema", &err) == 0)
		schema_validate(js_at(pair, 0), js_at(pair, 1), "value", 4 * KIB, &err);
}

/* Whatever the file held, a value that is set must then be read. */
void
fuzz_dotenv(const char *bytes, size_t)
{
	const char *value = "a \"b\" #c\n";
	auto_json json_object *changes = js_object(JS_STR("A", value));
	auto_buf struct buf edited = { 0 };
	bool is_read = false;

	if (!dotenv_edit(&edited, bytes, changes, "\n"))
		return;

	auto_dotenv_entry struct dotenv_entry entry = { .end = buf_text(&edited) };
	while (dotenv_next(&entry))
		if (streq(buf_text(&entry.name), "A"))
			is_read = entry.fault == NULL && streq(buf_text(&entry.value), value);
	require(is_read);
}

void
fuzz_install_source(const char *bytes, size_t)
{
	struct abx_error err;
	auto_json json_object *source = source_parse(bytes, NULL, NULL, false, &err);
	const char *subdir = source_text(source, "subdir"), *url = source_text(source, "url");

	require(!has_prefix(subdir, "../") && strstr(subdir, "/../") == NULL && subdir[0] != '/');
	if (is_set(url) && source_check_url(url, &(struct fetch){ 0 }, &err) == 0)
		require(url[0] != '-');
}

/* An edit is refused whole, or is one that needs no repeating; and plain JSON stays so, with the value in it. */
void
fuzz_jsonc(const char *bytes, size_t len)
{
	const char *const *path = JS_CHOICES("s", "u", "v");
	auto_json json_object *value = js_string("w");
	auto_buf struct buf text = { 0 };
	struct abx_error err;

	buf_add(&text, bytes, len);
	if (jsonc_set(&text, path, value, &err) < 0) {
		require(text.len == len && memcmp(buf_text(&text), bytes, len) == 0);
		return;
	}

	auto_free char *once = xstrdup(buf_text(&text));
	require(jsonc_set(&text, path, value, &err) == 0 && streq(buf_text(&text), once));

	auto_json json_object *before = js_parse(bytes, len, &err);
	auto_json json_object *after = js_parse(once, strlen(once), &err);
	if (before != NULL)
		require(streq(js_as_text(js_get(js_get(js_get(after, "s"), "u"), "v")), "w") &&
		    js_count(after) == js_count(before) + !js_has(before, "s"));
}
