/* Checking a schema itself. */
#include "engine/manifest/schema.h"
#include "engine/manifest/value.h"

#define DRAFT_7 "http://json-schema.org/draft-07/schema#"
#define TYPES JS_CHOICES("null", "boolean", "integer", "number", "string", "array", "object")

static bool
is_anything(json_object *)
{
	return true;
}

static bool
is_text(json_object *argument)
{
	return js_is(argument, json_type_string);
}

static bool
is_flag(json_object *argument)
{
	return js_is(argument, json_type_boolean);
}

static bool
is_table(json_object *argument)
{
	return js_is(argument, json_type_object);
}

static bool
is_filled_list(json_object *argument)
{
	return js_is(argument, json_type_array) && js_count(argument) > 0;
}

static bool
is_positive(json_object *argument)
{
	return js_is_number(argument) && js_as_number(argument) > 0;
}

static bool
is_count(json_object *argument)
{
	return value_is_integer(argument) && js_as_number(argument) >= 0;
}

static bool
is_names(json_object *argument)
{
	js_foreach (item, argument)
		if (!is_text(item) || strlen(js_as_string(item)) != js_as_bytes(item).len)
			return false;
	return js_is(argument, json_type_array);
}

static bool
is_type(json_object *argument)
{
	return is_text(argument) && list_index(TYPES, js_as_string(argument)) >= 0;
}

static bool
is_types(json_object *argument)
{
	js_foreach (item, argument)
		if (!is_type(item))
			return false;
	return is_type(argument) || is_filled_list(argument);
}

static bool
is_draft_7(json_object *argument)
{
	return streq(js_as_text(argument), DRAFT_7);
}

/* Where an argument holds more schemas. */
enum nesting { NONE, ITSELF, ITEMS, ITSELF_OR_ITEMS, MEMBERS, MEMBERS_OR_NAMES };

static const struct family {
	const char *keywords; /* each between blanks */
	bool (*fits)(json_object *argument);
	const char *expected;
	enum nesting nesting;
} families[] = {
	{ " type ", is_types, "one or more of null, boolean, integer, number, string, array and object", NONE },
	{ " const default examples ", is_anything, "", NONE },
	{ " enum ", is_filled_list, "an array that is not empty", NONE },
	{ " minimum maximum exclusiveMinimum exclusiveMaximum ", js_is_number, "a number", NONE },
	{ " multipleOf ", is_positive, "a number above 0", NONE },
	{ " minLength maxLength minItems maxItems minProperties maxProperties ", is_count, "an integer from 0", NONE },
	{ " uniqueItems readOnly writeOnly deprecated ", is_flag, "true or false", NONE },
	{ " required ", is_names, "an array of strings", NONE },
	{ " title description $comment contentMediaType contentEncoding ", is_text, "a string", NONE },
	{ " $schema ", is_draft_7, DRAFT_7, NONE },
	{ " additionalItems additionalProperties contains propertyNames not if then else ", is_anything, "", ITSELF },
	{ " allOf anyOf oneOf ", is_filled_list, "an array that is not empty", ITEMS },
	{ " items ", is_anything, "", ITSELF_OR_ITEMS },
	{ " properties definitions $defs ", is_table, "a table", MEMBERS },
	{ " dependencies ", is_table, "a table", MEMBERS_OR_NAMES },
};

static int
check_nested(enum nesting nesting, json_object *argument, const char *name, struct abx_error *err)
{
	if (nesting == ITSELF || (nesting == ITSELF_OR_ITEMS && !js_is(argument, json_type_array)))
		return schema_check(argument, name, err);
	js_foreach_member (member, argument) {
		auto_free char *place = xformat("%s.%s", name, member.key);

		if (!(nesting == MEMBERS_OR_NAMES && is_names(member.value)) &&
		    schema_check(member.value, place, err) < 0)
			return -1;
	}
	for (size_t i = 0; js_is(argument, json_type_array) && i < js_count(argument); i++) {
		auto_free char *place = xformat("%s[%zu]", name, i);

		if (schema_check(js_at(argument, i), place, err) < 0)
			return -1;
	}
	return 0;
}

static const struct family *
family_of(const char *keyword)
{
	auto_free char *word = xformat(" %s ", keyword);

	for (size_t i = 0; i < countof(families) && strchr(keyword, ' ') == NULL; i++)
		if (strstr(families[i].keywords, word) != NULL)
			return &families[i];
	return NULL;
}

int
schema_check(json_object *schema, const char *name, struct abx_error *err)
{
	if (!is_table(schema) && !is_flag(schema))
		return error_set(err, ABX_BAD_VALUE, "%s must be a schema: a table, true or false", name);
	js_foreach_member (member, schema) {
		const struct family *family = family_of(member.key);
		auto_free char *place = xformat("%s.%s", name, member.key);

		if (family == NULL)
			return error_set(err, ABX_BAD_VALUE, "%s is not a supported keyword", place);
		if (!family->fits(member.value))
			return error_set(err, ABX_BAD_VALUE, "%s must be %s", place, family->expected);
		if (family->nesting != NONE && check_nested(family->nesting, member.value, place, err) < 0)
			return -1;
	}
	return 0;
}
