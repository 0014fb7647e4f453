#include "cli/output.h"

#include <bsd/libutil.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <wchar.h>

#include "cli/interrupt.h"
#include "epp/text.h"

#define PROGRESS_INTERVAL_MS 200
#define ERASE_LINE "\r\033[K"

#define FORMATTED(format) \
	({ \
		char *text_; \
		va_list args_; \
		va_start(args_, format); \
		int len_ = vasprintf(&text_, format, args_); \
		va_end(args_); \
		(char *)xcheck(len_ < 0 ? NULL : text_); \
	})

struct output output;

static char *
printable(const char *text)
{
	return text_printable(text, strlen(text));
}

static void
put_line(FILE *stream, const char *prefix, const char *text)
{
	auto_free char *safe = printable(text);

	fprintf(stream, "%s%s\n", prefix, safe);
}

void
output_json(json_object *value)
{
	puts(js_print_pretty(value));
}

void
output_line(const char *format, ...)
{
	auto_free char *text = FORMATTED(format);

	put_line(stdout, "", text);
}

static void
put_json_with(json_object *object, json_object *extra)
{
	js_foreach_member (member, extra)
		js_set(object, JS_REF(member.key, member.value));
	output_json(object);
}

void
output_success(json_object *extra, const char *format, ...)
{
	auto_free char *text = FORMATTED(format);
	auto_json json_object *json = js_object(JS_STR("status", "success"), JS_STR("message", text));

	if (output.quiet)
		return;
	if (output.json)
		put_json_with(json, extra);
	else
		put_line(stdout, "", text);
}

static char *
cell_text(json_object *value)
{
	return printable(value != NULL ? js_as_text(value) : "");
}

static void
put_record(FILE *stream, json_object *record)
{
	int width = 0;

	js_foreach_member (member, record)
		if ((int)strlen(member.key) > width)
			width = (int)strlen(member.key);
	js_foreach_member (member, record) {
		auto_free char *text = cell_text(member.value);

		if (is_set(text))
			fprintf(stream, "%-*s  %s\n", width, member.key, text);
	}
}

void
output_record(json_object *record)
{
	if (output.json)
		output_json(record);
	else
		put_record(stdout, record);
}

/* How many columns UTF-8 text fills on a terminal, whatever the user's locale is. */
static size_t
display_width(const char *text)
{
	static locale_t utf8;
	size_t capacity = strlen(text) + 1;
	auto_free wchar_t *wide = xalloc(capacity * sizeof(*wide));

	if (utf8 == NULL)
		utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);

	locale_t previous = uselocale(utf8);
	int width = mbstowcs(wide, text, capacity) == (size_t)-1 ? -1 : wcswidth(wide, capacity);
	uselocale(previous);
	return width < 0 ? capacity - 1 : (size_t)width;
}

static void
put_table(json_object *rows)
{
	size_t columns = js_count(js_at(rows, 0)), padding = 0;
	auto_free size_t *widths = xalloc(columns * sizeof(*widths));
	auto_strv struct strv cells = { 0 };

	if (columns == 0)
		return;
	js_foreach_member (title, js_at(rows, 0))
		strv_push(&cells, xstrdup(title.key));
	js_foreach (row, rows)
		js_foreach_member (title, js_at(rows, 0))
			strv_push(&cells, cell_text(js_get(row, title.key)));
	for (size_t i = 0; i < cells.count; i++) {
		size_t width = display_width(cells.items[i]);

		if (width > widths[i % columns])
			widths[i % columns] = width;
	}
	for (size_t i = 0; i < cells.count; i++) {
		/* Padding is owed until more text comes, so that no line ends in blanks. */
		if (is_set(cells.items[i])) {
			printf("%*s%s", (int)padding, "", cells.items[i]);
			padding = 0;
		}
		padding += widths[i % columns] + 2 - display_width(cells.items[i]);
		if (i % columns == columns - 1) {
			putchar('\n');
			padding = 0;
		}
	}
}

void
output_table(json_object *rows)
{
	if (output.json)
		output_json(rows);
	else
		put_table(rows);
}

void
output_table_or(json_object *rows, const char *if_empty)
{
	if (js_count(rows) > 0 || output.json || if_empty == NULL)
		output_table(rows);
	else
		output_success(NULL, "%s", if_empty);
}

json_object *
output_size(json_object *bytes)
{
	char text[5];

	if (output.json || bytes == NULL)
		return js_ref(bytes);
	humanize_number(
	    text, sizeof(text), (int64_t)js_as_number(bytes), "", HN_AUTOSCALE, HN_B | HN_NOSPACE | HN_DECIMAL);
	return js_string(text);
}

void
output_notice(const char *format, ...)
{
	auto_free char *text = FORMATTED(format);

	put_line(stderr, "abx: ", text);
}

void
output_error(const struct abx_error *err, bool with_code, json_object *extra)
{
	const char *code = with_code ? error_kinds[err->code].code : NULL;
	auto_free char *prefix = with_code ? xformat("[%s] ", code) : xstrdup("abx: ");
	auto_json json_object *json = js_object(JS_STR("status", "error"), JS_STR("message", err->msg),
	    JS_OPTIONAL(JS_STR("code", code)), JS_STR("suggestion", error_suggestion(err)));

	if (output.json) {
		put_json_with(json, extra);
	} else {
		put_line(stderr, prefix, err->msg);
		put_line(stderr, "", error_suggestion(err));
	}
}

bool
output_can_ask(void)
{
	return !output.json && !output.quiet && isatty(STDIN_FILENO) && isatty(STDERR_FILENO);
}

void
output_facts(json_object *facts)
{
	if (!output.json)
		put_record(stderr, facts);
}

int
output_confirm(const char *question, struct abx_error *err)
{
	auto_free char *safe = printable(question);
	char answer[256] = "";
	bool agreed = false;

	if (!output_can_ask())
		return error_set(err, ABX_TRUST, "consent is needed, and abx cannot ask here: %s", question);
	fprintf(stderr, "%s [y/N] ", safe);
	if (interruptible_read(STDIN_FILENO, answer, sizeof(answer) - 1) <= 0)
		fputc('\n', stderr);
	answer[strcspn(answer, " \r\n")] = '\0';
	if (strcasecmp(answer, "y") == 0 || (text_to_bool(answer, &agreed) && agreed))
		return 0;
	error_set(err, ABX_TRUST, "cancelled; nothing was changed");
	return error_suggest(err, "To go ahead, run it again and answer y.");
}

void
progress_add(struct progress *progress, size_t bytes)
{
	int64_t now = monotonic_ms();
	bool first = progress->next_ms == 0;
	char size[8];

	progress->bytes += (int64_t)bytes;
	if (now < progress->next_ms)
		return;
	progress->next_ms = now + PROGRESS_INTERVAL_MS;
	if (first || output.quiet || !isatty(STDERR_FILENO))
		return;

	auto_free char *name = printable(progress->name);
	humanize_number(size, sizeof(size), progress->bytes, "B", HN_AUTOSCALE, HN_DECIMAL);
	fprintf(stderr, ERASE_LINE "%s %.50s: %s", progress->verb, name, size);
	progress->shown = true;
}

void
progress_clear(struct progress *progress)
{
	if (progress->shown)
		fputs(ERASE_LINE, stderr);
	progress->shown = false;
}
