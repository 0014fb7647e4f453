#include "engine/descriptor.h"

#include <ctype.h>

#include "engine/schema.h"
#include "engine/value.h"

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
check_descriptor(json_object *descriptor, struct abx_error *err)
{
	const char *id, *english, *chinese, *effect;
	json_object *input, *output;
	bool idempotent;
	const struct js_field *fields = JS_FIELDS(JS_FIELD("id", &id, .required = true),
	    JS_FIELD("description", &english, .required = true), JS_FIELD("description_zh", &chinese, .required = true),
	    JS_FIELD("effect", &effect, .required = true, .choices = JS_CHOICES("read", "write", "delete")),
	    JS_FIELD("idempotent", &idempotent, .required = true),
	    JS_FIELD("input_schema", &input, .required = true, .shape = JS_OBJECT),
	    JS_FIELD("output_schema", &output, .required = true, .shape = JS_OBJECT));

	if (js_read_fields(descriptor, fields, false, err) < 0 ||
	    value_check_limits(descriptor, "it", DESCRIPTOR_MAX, DESCRIPTOR_DEPTH_MAX, err) < 0)
		return -1;
	js_foreach_member (member, descriptor) {
		const struct js_field *field = fields;

		while (field->name != NULL && !streq(field->name, member.key))
			field++;
		if (field->name == NULL)
			return error_set(err, ABX_BAD_VALUE, "\"%s\" is no key of a command", member.key);
	}
	if (!id_valid(id))
		return error_set(err, ABX_BAD_VALUE,
		    "\"id\" must be at most %d lower-case letters, digits and single dots or hyphens, as in "
		    "volumes.list",
		    ID_MAX);
	if (is_blank(english) || is_blank(chinese))
		return error_set(
		    err, ABX_BAD_VALUE, "\"description%s\" must not be blank", is_blank(english) ? "" : "_zh");
	if (!streq(js_as_text(js_get(input, "type")), "object") ||
	    !js_is_bool(js_get(input, "additionalProperties"), false))
		return error_set(
		    err, ABX_BAD_VALUE, "input_schema needs type = \"object\" and additionalProperties = false");
	return schema_check(input, "input_schema", err) < 0 ? -1 : schema_check(output, "output_schema", err);
}

static int
compare_ids(const void *a, const void *b)
{
	return strcmp(id_of(*(json_object *const *)a), id_of(*(json_object *const *)b));
}

int
descriptor_read_all(struct manifest *manifest, json_object *table, struct abx_error *err)
{
	const char *protocol;
	json_object *entries;

	if (table == NULL)
		return 0;
	if (js_read(table, err,
		JS_FIELD("protocol", &protocol, .required = true, .choices = JS_CHOICES(COMMANDS_PROTOCOL)),
		JS_FIELD("entries", &entries, .required = true, .shape = JS_ARRAY)) < 0)
		return -1;
	if (js_count(entries) > COMMANDS_MAX)
		return error_set(err, ABX_BAD_VALUE, "there are more than %d entries", COMMANDS_MAX);
	if (js_count(entries) > 0 && streq(manifest->kind, "rest"))
		return error_set(err, ABX_BAD_VALUE, "a provider of the kind rest has no code to run a command");
	js_foreach (entry, entries)
		if (check_descriptor(entry, err) < 0)
			return error_wrap(
			    err, "entry %zu (%.80s)", entry_index + 1, js_has(entry, "id") ? id_of(entry) : "no id");

	js_sort(entries, compare_ids);
	for (size_t i = 1; i < js_count(entries); i++)
		if (streq(id_of(js_at(entries, i - 1)), id_of(js_at(entries, i))))
			return error_set(err, ABX_BAD_VALUE, "two entries have the id %s", id_of(js_at(entries, i)));
	manifest->descriptors = entries;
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
