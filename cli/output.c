#include "cli/output.h"

#include <stdarg.h>
#include <stdio.h>

#include "cli/interrupt.h"
#include "epp/text.h"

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

char *
output_cell(json_object *value)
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
		auto_free char *text = output_cell(member.value);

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
