/* json-c cannot do this: it tells no positions, and what it prints has lost the comments, layout and long numbers. */
#include "cli/mcp/jsonc.h"

#include "epp/text.h"

#define DEPTH_MAX 512
#define DIGITS "0123456789"
#define DEFAULT_INDENT "  "

struct scanner {
	const char *start, *at; /* the text has no NUL before its end */
	struct abx_error *err;
};

struct member {
	const char *key, *value, *end;
};

/* What an edit needs to know of an object. */
struct object {
	const char *wanted;                   /* a key */
	struct member match, last;            /* of several matches the last, which is the one that clients read */
	const char *open, *comma_end, *close; /* the comma is a trailing one */
};

static int
fail(const struct scanner *scanner, const char *problem)
{
	size_t line = 1;

	for (const char *c = scanner->start; c < scanner->at; c++)
		line += *c == '\n';
	return error_set(
	    scanner->err, ABX_CONFIG, "line %zu: %s", line, *scanner->at == '\0' ? "the text ends too early" : problem);
}

/* A comment that is never closed is left for the caller to stumble on. */
static const char *
skip_blanks(const char *at)
{
	for (const char *end;;) {
		at += strspn(at, " \t\r\n");
		if (at[0] == '/' && at[1] == '/')
			at += strcspn(at, "\r\n");
		else if (at[0] == '/' && at[1] == '*' && (end = strstr(at + 2, "*/")) != NULL)
			at = end + 2;
		else
			return at;
	}
}

static bool
take_mark(struct scanner *scanner, char mark)
{
	scanner->at = skip_blanks(scanner->at);
	if (*scanner->at != mark)
		return false;
	scanner->at++;
	return true;
}

static int
scan_string(struct scanner *scanner)
{
	for (scanner->at++; *scanner->at != '"'; scanner->at++) {
		scanner->at += *scanner->at == '\\';
		if (*scanner->at == '\0' || *scanner->at == '\n')
			return fail(scanner, "a string is not closed");
	}
	scanner->at++;
	return 0;
}

static int
scan_word(struct scanner *scanner)
{
	const char *at = scanner->at;

	for (const char *const *word = JS_CHOICES("true", "false", "null"); *word != NULL; word++)
		if (has_prefix(at, *word))
			scanner->at += strlen(*word);
	if (strspn(at + (*at == '-'), DIGITS) > 0)
		scanner->at += strspn(at, DIGITS "+-.eE");
	return scanner->at > at ? 0 : fail(scanner, "a value is expected");
}

/* Only a key with an escape needs decoding. */
static bool
key_is(const char *key, size_t len, const char *wanted)
{
	struct abx_error not_wanted;

	if (memchr(key, '\\', len) == NULL)
		return len == strlen(wanted) + 2 && has_prefix(key + 1, wanted);

	auto_free char *text = xformat("{%.*s:0}", (int)len, key);
	auto_json json_object *alone = js_parse(text, strlen(text), &not_wanted);
	return js_has(alone, wanted);
}

static int scan_value(struct scanner *scanner, int depth);

static int
scan_member(struct scanner *scanner, struct object *object, int depth)
{
	struct member member = { .key = scanner->at };

	if (*member.key != '"')
		return fail(scanner, "a name in double quotes is expected");
	if (scan_string(scanner) < 0)
		return -1;

	bool matches = object->wanted != NULL && key_is(member.key, scanner->at - member.key, object->wanted);
	if (!take_mark(scanner, ':'))
		return fail(scanner, "a colon is expected");
	member.value = skip_blanks(scanner->at);
	if (scan_value(scanner, depth + 1) < 0)
		return -1;
	member.end = scanner->at;
	object->last = member;
	if (matches)
		object->match = member;
	return 0;
}

/* An object or an array. */
static int
scan_container(struct scanner *scanner, struct object *object, int depth)
{
	char closer = *scanner->at == '{' ? '}' : ']';

	if (depth > DEPTH_MAX)
		return fail(scanner, "the nesting is too deep");
	object->open = scanner->at++;
	for (bool may_go_on = true; !take_mark(scanner, closer);) {
		if (!may_go_on)
			return fail(scanner, "a comma or a closing bracket is expected");
		if ((closer == '}' ? scan_member(scanner, object, depth) : scan_value(scanner, depth + 1)) < 0)
			return -1;
		may_go_on = take_mark(scanner, ',');
		object->comma_end = may_go_on ? scanner->at : NULL;
	}
	object->close = scanner->at - 1;
	return 0;
}

static int
scan_value(struct scanner *scanner, int depth)
{
	scanner->at = skip_blanks(scanner->at);
	if (*scanner->at == '{' || *scanner->at == '[')
		return scan_container(scanner, &(struct object){ 0 }, depth);
	return *scanner->at == '"' ? scan_string(scanner) : scan_word(scanner);
}

/* How the text is laid out. */
struct style {
	const char *start, *line_end;
	char *step; /* one level of indentation */
};

/* The blanks before place, newly allocated; or NULL if its line has more than blanks there. */
static char *
indent_before(const char *start, const char *place)
{
	const char *line = place;

	while (line > start && (line[-1] == ' ' || line[-1] == '\t'))
		line--;
	return line > start && line[-1] == '\n' ? xcheck(strndup(line, place - line)) : NULL;
}

static char *
indent_of_line(const char *start, const char *place)
{
	const char *end = memrchr(start, '\n', place - start), *line = end != NULL ? end + 1 : start;

	return xcheck(strndup(line, strspn(line, " \t")));
}

/* "KEY": VALUE, inside an object for each further key of the path. */
static void
add_member(struct buf *out, const struct style *style, const char *indent, const char *const *path, json_object *value)
{
	auto_free char *inner = xformat("%s%s", indent, style->step);

	buf_printf(out, "%s%s\"%s\": ", style->line_end, indent, path[0]);
	if (path[1] == NULL) {
		buf_add_text(out, js_print(value, NULL));
		return;
	}
	buf_add_text(out, "{");
	add_member(out, style, inner, path + 1, value);
	buf_printf(out, "%s%s}", style->line_end, indent);
}

/* The new member comes last, after any comments, so that each of those stays with what it is about. */
static void
insert(struct buf *out, const struct style *style, const struct object *object, const char *const *path,
    json_object *value)
{
	const char *copied = style->start, *place = object->close;
	auto_free char *outer = indent_of_line(style->start, object->open);
	auto_free char *indent = object->last.key != NULL ? indent_before(style->start, object->last.key) : NULL;

	if (indent == NULL)
		indent = xformat("%s%s", outer, style->step);
	while (strchr(" \t\r\n", place[-1]) != NULL)
		place--;
	place += strspn(place, " \t");
	if (object->last.end != NULL && object->comma_end == NULL) {
		buf_add(out, copied, object->last.end - copied);
		buf_add_text(out, ",");
		copied = object->last.end;
	}
	buf_add(out, copied, place - copied);
	add_member(out, style, indent, path, value);
	buf_add_text(out, object->comma_end != NULL ? "," : "");
	if (place == object->close)
		buf_printf(out, "%s%s", style->line_end, outer);
	buf_add_text(out, place);
}

static int
edit(struct buf *out, struct scanner *scanner, struct style *style, const char *const *path, json_object *value)
{
	struct object object = { .wanted = path[0] };

	if (*scanner->at != '{')
		return fail(scanner, "an object is expected");
	if (scan_container(scanner, &object, 0) < 0)
		return -1;
	if (style->step == NULL) {
		if (*(scanner->at = skip_blanks(scanner->at)) != '\0')
			return fail(scanner, "there is more after the closing brace");
		if (object.last.key == NULL || (style->step = indent_before(style->start, object.last.key)) == NULL)
			style->step = xstrdup(DEFAULT_INDENT);
	}

	if (object.match.key == NULL) {
		insert(out, style, &object, path, value);
	} else if (path[1] == NULL) {
		buf_add(out, style->start, object.match.value - style->start);
		buf_printf(out, "%s%s", js_print(value, NULL), object.match.end);
	} else {
		scanner->at = object.match.value;
		return edit(out, scanner, style, path + 1, value);
	}
	return 0;
}

int
jsonc_set(struct buf *text, const char *const *path, json_object *value, struct abx_error *err)
{
	auto_buf struct buf before = { 0 };
	struct buf after = { 0 };

	buf_add(&before, text->data, text->len);
	if (strlen(buf_text(&before)) != before.len)
		return error_set(err, ABX_CONFIG, "it is not UTF-8 text: it has NUL bytes, as UTF-16 does");

	size_t mark = has_prefix(before.data, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
	const char *line_end = strstr(before.data, "\r\n") != NULL ? "\r\n" : "\n";
	if (*skip_blanks(before.data + mark) == '\0')
		buf_printf(&before, "%s{}%s", before.len > mark && before.data[before.len - 1] != '\n' ? line_end : "",
		    line_end);

	struct style style = { buf_text(&before), .line_end = line_end };
	int status =
	    edit(&after, &(struct scanner){ style.start, skip_blanks(style.start + mark), err }, &style, path, value);
	free(style.step);
	if (status == 0) {
		buf_release(text);
		*text = after;
	}
	return status;
}
