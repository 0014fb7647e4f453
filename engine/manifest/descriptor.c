#include "engine/manifest/descriptor.h"

#include <ctype.h>

#include "engine/manifest/schema.h"
#include "engine/manifest/value.h"

#define COMMANDS_PROTOCOL "provider-commands/1"
#define COMMANDS_MAX 128
#define ID_MAX 80
#define DESCRIPTOR_MAX (64 * KIB)
#define DESCRIPTOR_DEPTH_MAX 16
#define INPUT_MAX MIB
#define RESULT_MAX (8 * MIB)
#define VALUE_DEPTH_MAX 32

static const char *
id_of(json_object *descriptor)
{
	return js_as_text(js_get(descriptor, "id"));
}

static bool
id_valid(const char *id)
{
	if (!islower((unsigned char)id[0]) || strlen(id) > ID_MAX)
		return false;
	for (size_t run; (run = strspn(id, "abcdefghijklmnopqrstuvwxyz0123456789")) > 0; id += run + 1)
		if (id[run] != '.' && id[run] != '-')
			return id[run] == '\0';
	return false;
}

static bool
is_blank(const char *text)
{
	return text[strspn(text, " \t\r\n")] == '\0';
}

static int
check_schema(const struct section *entry, const char *key, struct abx_error *err)
{
	return schema_check(js_get(entry->table, key), key, err) < 0 ? section_blame(entry, key, err) : 0;
}

static int
check_descriptor(const struct section *entry, struct abx_error *err)
{
	const char *id, *english, *chinese;
	json_object *input;
	bool idempotent;

	if (section_read(entry, err, JS_FIELD("id", &id, .required = true),
		JS_FIELD("description", &english, .required = true),
		JS_FIELD("description_zh", &chinese, .required = true),
		SECTION_TEXT("effect", .required = true, .choices = JS_CHOICES("read", "write", "delete")),
		JS_FIELD("idempotent", &idempotent, .required = true),
		JS_FIELD("input_schema", &input, .required = true, .shape = JS_OBJECT),
		SECTION_TREE("output_schema", JS_OBJECT, .required = true)) < 0)
		return -1;
	if (value_check_limits(entry->table, "it", DESCRIPTOR_MAX, DESCRIPTOR_DEPTH_MAX, err) < 0)
		return section_blame(entry, NULL, err);
	if (!id_valid(id))
		return section_fault(entry, "id", err,
		    "must be at most %d lower-case letters, digits and single dots or hyphens, as in volumes.list",
		    ID_MAX);
	if (is_blank(english) || is_blank(chinese))
		return section_fault(
		    entry, is_blank(english) ? "description" : "description_zh", err, "must not be blank");
	if (!streq(js_as_text(js_get(input, "type")), "object") ||
	    !js_is_bool(js_get(input, "additionalProperties"), false))
		return section_fault(
		    entry, "input_schema", err, "needs type = \"object\" and additionalProperties = false");
	return check_schema(entry, "input_schema", err) < 0 ? -1 : check_schema(entry, "output_schema", err);
}

static int
compare_ids(const void *a, const void *b)
{
	return strcmp(id_of(*(json_object *const *)a), id_of(*(json_object *const *)b));
}

int
descriptor_read_all(struct section *section, struct abx_error *err)
{
	auto_json json_object *seen = js_object();
	json_object *entries;

	if (section->table == NULL)
		return 0;
	if (section_read(section, err,
		SECTION_TEXT("protocol", .required = true, .choices = JS_CHOICES(COMMANDS_PROTOCOL)),
		JS_FIELD("entries", &entries, .required = true, .shape = JS_ARRAY)) < 0)
		return -1;
	if (js_count(entries) > COMMANDS_MAX)
		return section_fault(section, "entries", err, "has more than %d entries", COMMANDS_MAX);
	if (js_count(entries) > 0 && streq(section->manifest->kind, "rest"))
		return section_fault(
		    section, "entries", err, "must be empty: the kind rest has no code to run a command");
	js_foreach (table, entries) {
		struct section entry = { section->manifest, table, "[commands.entries]", .closed = true };

		if (!js_is(table, json_type_object))
			return section_fault(section, "entries", err, "must hold tables");
		if (check_descriptor(&entry, err) < 0)
			return -1;
		if (js_has(seen, id_of(table)))
			return section_fault(&entry, "id", err, "is taken: two entries have the id %s", id_of(table));
		js_set(seen, JS_NULL(id_of(table)));
	}
	js_sort(entries, compare_ids);
	section->manifest->descriptors = entries;
	return 0;
}

json_object *
descriptor_find(const struct manifest *manifest, const char *id, struct abx_error *err)
{
	js_foreach (descriptor, manifest->descriptors)
		if (streq(id_of(descriptor), id))
			return descriptor;
	error_set(err, ABX_UNSUPPORTED, "the provider %s has no command %.80s", manifest->id, id);
	error_suggest(err, "Run `abx provider command list %s` to see its commands.", manifest->id);
	return NULL;
}

bool
descriptor_needs_confirmation(json_object *descriptor)
{
	return !streq(js_as_string(js_get(descriptor, "effect")), "read");
}

int
descriptor_check_input(json_object *descriptor, json_object *input, struct abx_error *err)
{
	if (value_check_limits(input, "input", INPUT_MAX, VALUE_DEPTH_MAX, err) == 0 &&
	    schema_validate(js_get(descriptor, "input_schema"), input, "input", INPUT_MAX, err) == 0)
		return 0;
	error_recode(err, ABX_CONFIG, "%s", id_of(descriptor));
	return error_suggest(err, "`abx provider command info` shows the input that a command takes.");
}

int
descriptor_check_result(json_object *descriptor, json_object *result, struct abx_error *err)
{
	if (value_check_limits(result, "result", RESULT_MAX, VALUE_DEPTH_MAX, err) == 0 &&
	    schema_validate(js_get(descriptor, "output_schema"), result, "result", RESULT_MAX, err) == 0)
		return 0;
	error_recode(err, ABX_PROTOCOL, "%s ran, but its answer is unusable", id_of(descriptor));
	return error_suggest(err, "The command may have taken effect. Report this to the provider's author.");
}
