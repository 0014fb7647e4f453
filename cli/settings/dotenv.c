#include "cli/settings/dotenv.h"

#include <ctype.h>

#define BLANKS " \t"
#define BREAKS "\r\n"

void
dotenv_entry_release(struct dotenv_entry *entry)
{
	buf_release(&entry->name);
	buf_release(&entry->value);
}

bool
dotenv_has_reference(const char *value)
{
	const char *opening = strstr(value, "${");

	return opening != NULL && strchr(opening, '}') != NULL;
}

static const char *
skip_blanks(const char *at)
{
	return at + strspn(at, BLANKS);
}

static const char *
next_line(const char *at)
{
	at += strcspn(at, BREAKS);
	return at + (has_prefix(at, "\r\n") ? 2 : *at != '\0');
}

/* Returns the end of the value, or NULL if no quote closes it or more than a comment follows. */
static const char *
read_quoted(const char *at, struct buf *value)
{
	static const char meanings[] = "\\'\"\a\b\f\n\r\t\v";
	const char quote = *at++, *escapes = quote == '"' ? "\\'\"abfnrtv" : "\\'";

	for (; *at != quote; at++) {
		const char *escape = at[0] == '\\' && at[1] != '\0' ? strchr(escapes, at[1]) : NULL;

		if (*at == '\0')
			return NULL;
		if (!has_prefix(at, "\r\n"))
			buf_add(value, escape != NULL ? &meanings[escape - escapes] : at, 1);
		at += escape != NULL;
	}
	return strchr("#" BREAKS, *skip_blanks(at + 1)) != NULL ? at + 1 : NULL;
}

static const char *
read_bare(const char *start, struct buf *value)
{
	const char *end = start;

	for (const char *at = start; strchr(BREAKS, *at) == NULL && (*at != '#' || !isblank((unsigned char)at[-1]));
	     at++)
		if (!isblank((unsigned char)*at))
			end = at + 1;
	buf_add(value, start, end - start);
	return end;
}

static void
read_value(struct dotenv_entry *entry, const char *at)
{
	entry->value_start = at;
	entry->value.len = 0;
	entry->fault = NULL;
	entry->value_end = (*at == '"' || *at == '\'' ? read_quoted : read_bare)(at, &entry->value);
	if (entry->value_end == NULL) {
		entry->value_end = at + strcspn(at, BREAKS);
		entry->fault = "its quote is not closed, or text follows the closing one";
	} else if (dotenv_has_reference(buf_text(&entry->value))) {
		entry->fault = "abx does not expand ${...}";
	} else if (has_prefix(at, "\u201c") || has_prefix(at, "\u2018")) {
		entry->fault = "its quotes are curly";
	}
}

bool
dotenv_next(struct dotenv_entry *entry)
{
	while (*entry->end != '\0') {
		const char *name = skip_blanks(entry->end);

		do
			entry->line++;
		while (entry->start != NULL && (entry->start = next_line(entry->start)) < entry->end);
		entry->start = entry->end;
		if (has_prefix(name, "export") && isblank((unsigned char)name[strlen("export")]))
			name = skip_blanks(name + strlen("export"));

		size_t len = strcspn(name, "=#:\u00a0" BLANKS BREAKS);
		const char *equals = skip_blanks(name + len);
		if (len == 0 || strchr("#" BREAKS, *equals) != NULL) {
			entry->end = next_line(name);
			continue;
		}
		entry->name.len = 0;
		buf_add(&entry->name, name, len);
		read_value(entry, skip_blanks(equals + 1));
		if (*equals != '=')
			entry->fault = "the line is not NAME=value";
		entry->end = next_line(*equals == '=' ? entry->value_end : name);
		return true;
	}
	return false;
}

static const char *
written(json_object *value)
{
	const char *text = js_as_string(value);

	return strpbrk(text, "#'\"\\`$&|;<>()" BLANKS BREAKS) != NULL || !isascii(text[0]) ? js_print(value, NULL)
											   : text;
}

/* A faulty value is null. */
static json_object *
values_of(const char *text)
{
	auto_dotenv_entry struct dotenv_entry entry = { .end = text };
	json_object *values = js_object();

	while (dotenv_next(&entry))
		js_set(values, JS_STR(buf_text(&entry.name), entry.fault == NULL ? buf_text(&entry.value) : NULL));
	return values;
}

static void
rewrite(struct buf *out, const char *text, json_object *changes, const char *line_end)
{
	auto_dotenv_entry struct dotenv_entry entry = { .end = text };
	auto_json json_object *missing = js_copy(changes);

	while (dotenv_next(&entry)) {
		/* A faulty line goes, and a new one takes its place at the end. */
		json_object *value = entry.fault == NULL ? js_get(changes, buf_text(&entry.name)) : NULL;

		if (!js_has(changes, buf_text(&entry.name)))
			continue;
		buf_add(out, text, (value != NULL ? entry.value_start : entry.start) - text);
		text = value != NULL ? entry.value_end : entry.end;
		if (value != NULL) {
			buf_printf(out, "%s%s", written(value), *text == '#' ? " " : "");
			js_remove(missing, entry.name.data);
		}
	}
	buf_add_text(out, text);
	js_foreach_member (change, missing) {
		bool unended = out->len > 0 && strchr(BREAKS, out->data[out->len - 1]) == NULL;

		if (change.value != NULL)
			buf_printf(
			    out, "%s%s=%s%s", unended ? line_end : "", change.key, written(change.value), line_end);
	}
}

bool
dotenv_edit(struct buf *out, const char *text, json_object *changes, const char *line_end)
{
	rewrite(out, text, changes, line_end);

	auto_json json_object *meant = values_of(text), *got = values_of(buf_text(out));
	js_foreach_member (change, changes) {
		if (change.value != NULL)
			js_set(meant, JS_REF(change.key, change.value));
		else
			js_remove(meant, change.key);
	}
	return json_object_equal(meant, got);
}
