#include "engine/manifest/section.h"

#include <stdarg.h>
#include <stdio.h>

#include "engine/manifest/toml.h"

#define WARNINGS_MAX 100

struct section
section_enter(const struct section *parent, const char *key)
{
	struct section child = { .manifest = parent->manifest, .table = js_get(parent->table, key) };

	snprintf(child.name, sizeof(child.name), "%.30s%s%.60s", parent->name, is_set(parent->name) ? "." : "", key);
	return child;
}

int
section_blame(const struct section *section, const char *key, struct abx_error *err)
{
	unsigned line = toml_line(section->table, key);

	if (is_set(section->name))
		error_wrap(err, "[%s]", section->name);
	return line > 0 ? error_wrap(err, "line %u", line) : -1;
}

int
section_fault(const struct section *section, const char *key, struct abx_error *err, const char *format, ...)
{
	char words[512];
	va_list args;

	va_start(args, format);
	vsnprintf(words, sizeof(words), format, args);
	va_end(args);
	error_set(err, ABX_BAD_VALUE, "\"%.80s\" %s", key, words);
	return section_blame(section, key, err);
}

void
section_warn(const struct section *section, const char *key, const char *words)
{
	struct strv *warnings = &section->manifest->warnings;
	struct abx_error warning;

	if (warnings->count >= WARNINGS_MAX)
		return;
	section_fault(section, key, &warning, "%s", words);
	strv_push(warnings, xstrdup(warning.msg));
}

static bool
is_field(const struct js_field *fields, const char *key)
{
	while (fields->name != NULL && !streq(fields->name, key))
		fields++;
	return fields->name != NULL;
}

int
section_read_fields(const struct section *section, const struct js_field *fields, struct abx_error *err)
{
	for (const struct js_field *field = fields; field->name != NULL; field++) {
		/* JSON may write a whole number as 1.0; TOML may not. */
		if (field->kind == JS_KIND_INT && js_is(js_get(section->table, field->name), json_type_double))
			return section_fault(section, field->name, err, "must be an integer");
		if (js_read(section->table, err, *field) < 0)
			return section_blame(section, field->name, err);
	}
	js_foreach_member (member, section->table) {
		if (is_field(fields, member.key))
			continue;
		if (section->closed)
			return section_fault(section, member.key, err, "is no key of this table");
		section_warn(section, member.key, "is unknown, and is skipped");
	}
	return 0;
}
