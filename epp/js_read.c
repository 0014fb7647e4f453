/* Field tables: the reading half of js.h. */
#include <inttypes.h>
#include <math.h>

#include "epp/js.h"
#include "epp/text.h"

static bool
holds_nul(json_object *string)
{
	return strlen(json_object_get_string(string)) != (size_t)json_object_get_string_len(string);
}

static int
must_be(const struct js_field *field, const char *what, struct abx_error *err)
{
	return error_set(err, ABX_BAD_VALUE, "\"%s\" must be %s", field->name, what);
}

static int
read_string(const struct js_field *field, json_object *value, struct abx_error *err)
{
	const char *text = js_as_string(value);

	if (text == NULL)
		return must_be(field, "a string", err);
	if (field->kind == JS_KIND_BYTES) {
		*(struct js_bytes *)field->target = (struct js_bytes){ text, json_object_get_string_len(value) };
		return 0;
	}
	if (holds_nul(value))
		return error_set(err, ABX_BAD_VALUE, "\"%s\" must not hold a NUL", field->name);
	if (field->required && text[0] == '\0')
		return error_set(err, ABX_BAD_VALUE, "\"%s\" must not be empty", field->name);
	if (field->choices != NULL && list_index(field->choices, text) < 0) {
		auto_buf struct buf choices = { 0 };

		for (const char *const *choice = field->choices; *choice != NULL; choice++)
			buf_printf(&choices, "%s%s", choice == field->choices ? "one of " : ", ", *choice);
		return must_be(field, buf_text(&choices), err);
	}
	*(const char **)field->target = text;
	return 0;
}

static int
check_range(const struct js_field *field, double number, struct abx_error *err)
{
	if (field->max != 0 && (number < (double)field->min || number > (double)field->max))
		return error_set(err, ABX_BAD_VALUE, "\"%s\" must be from %" PRId64 " to %" PRId64, field->name,
		    field->min, field->max);
	if (field->min != 0 && number < (double)field->min)
		return error_set(err, ABX_BAD_VALUE, "\"%s\" must be at least %" PRId64, field->name, field->min);
	return 0;
}

static int
read_int(const struct js_field *field, json_object *value, const char *text, struct abx_error *err)
{
	double real = js_is(value, json_type_double) ? json_object_get_double(value) : NAN;
	int64_t number;

	/* Many languages write a whole number as 60.0. */
	if (js_is(value, json_type_int) || (fabs(real) < 0x1p53 && real == (double)(int64_t)real))
		number = json_object_get_int64(value);
	else if (text == NULL || !text_to_int(text, &number))
		return must_be(field, "an integer", err);
	if (check_range(field, (double)number, err) < 0)
		return -1;
	*(int64_t *)field->target = number;
	return 0;
}

static int
read_number(const struct js_field *field, json_object *value, const char *text, struct abx_error *err)
{
	double number = NAN;
	char *end = NULL;

	if (js_is(value, json_type_int) || js_is(value, json_type_double))
		number = json_object_get_double(value);
	else if (is_set(text))
		number = strtod(text, &end);
	if (!isfinite(number) || is_set(end))
		return must_be(field, "a number", err);
	if (check_range(field, number, err) < 0)
		return -1;
	*(double *)field->target = number;
	return 0;
}

static int
read_bool(const struct js_field *field, json_object *value, const char *text, struct abx_error *err)
{
	if (js_is(value, json_type_boolean))
		*(bool *)field->target = json_object_get_boolean(value);
	else if (text == NULL || !text_to_bool(text, field->target))
		return must_be(field, "true or false", err);
	return 0;
}

static const char *
string_fault(json_object *value)
{
	if (!js_is(value, json_type_string))
		return "must be a string";
	return holds_nul(value) ? "must not hold a NUL" : NULL;
}

static int
check_strings(const struct js_field *field, json_object *array, struct abx_error *err)
{
	js_foreach (item, array) {
		const char *fault = string_fault(item);

		if (fault != NULL)
			return error_set(err, ABX_BAD_VALUE, "\"%s[%zu]\" %s", field->name, item_index, fault);
		if (field->choices != NULL && list_index(field->choices, js_as_string(item)) < 0)
			return error_set(err, ABX_BAD_VALUE, "\"%s\" holds the unknown name \"%.80s\"", field->name,
			    js_as_string(item));
	}
	return 0;
}

static int
check_string_map(const struct js_field *field, json_object *map, struct abx_error *err)
{
	js_foreach_member (member, map) {
		const char *fault = string_fault(member.value);

		if (field->shape == JS_ENVIRONMENT && (member.key[0] == '\0' || strchr(member.key, '=') != NULL))
			fault = "is not a variable's name";
		if (fault != NULL)
			return error_set(err, ABX_BAD_VALUE, "\"%s.%.80s\" %s", field->name, member.key, fault);
	}
	return 0;
}

static int
read_tree(const struct js_field *field, json_object *value, struct abx_error *err)
{
	bool wants_array = field->shape == JS_ARRAY || field->shape == JS_STRINGS;

	if (field->shape != JS_ANY && !js_is(value, wants_array ? json_type_array : json_type_object))
		return must_be(field, wants_array ? "an array" : "an object", err);
	if (field->shape == JS_STRINGS && check_strings(field, value, err) < 0)
		return -1;
	if ((field->shape == JS_STRING_MAP || field->shape == JS_ENVIRONMENT) &&
	    check_string_map(field, value, err) < 0)
		return -1;
	*(json_object **)field->target = value;
	return 0;
}

static int
read_field(const struct js_field *field, json_object *value, bool from_text, struct abx_error *err)
{
	const char *text = from_text && string_fault(value) == NULL ? js_as_string(value) : NULL;

	switch (field->kind) {
	case JS_KIND_INT:
		return read_int(field, value, text, err);
	case JS_KIND_NUMBER:
		return read_number(field, value, text, err);
	case JS_KIND_BOOL:
		return read_bool(field, value, text, err);
	case JS_KIND_TREE:
		return read_tree(field, value, err);
	default:
		return read_string(field, value, err);
	}
}

int
js_read_fields(json_object *object, const struct js_field *fields, bool from_text, struct abx_error *err)
{
	if (object != NULL && !js_is(object, json_type_object))
		return error_set(err, ABX_BAD_VALUE, "not an object");

	for (const struct js_field *field = fields; field->name != NULL; field++) {
		json_object *value = js_get(object, field->name);

		if (value == NULL && field->required)
			return error_set(err, ABX_BAD_VALUE, "\"%s\" is required", field->name);
		if (value != NULL && read_field(field, value, from_text, err) < 0)
			return -1;
	}
	return 0;
}
