/* Looking at a value whose type is not known beforehand. */
#include <json-c/json_util.h>

#include "epp/js.h"

json_type
js_type(json_object *value)
{
	return json_object_get_type(value);
}

bool
js_is_number(json_object *value)
{
	return js_is(value, json_type_int) || js_is(value, json_type_double);
}

const char *
js_type_name(json_object *value)
{
	return js_is_number(value) ? "number" : json_type_to_name(js_type(value));
}

bool
js_is_bool(json_object *value, bool which)
{
	return js_is(value, json_type_boolean) && (bool)json_object_get_boolean(value) == which;
}

long double
js_as_number(json_object *value)
{
	if (!js_is(value, json_type_int))
		return js_is(value, json_type_double) ? json_object_get_double(value) : 0;

	int64_t whole = json_object_get_int64(value);
	return whole < 0 ? (long double)whole : (long double)json_object_get_uint64(value);
}

struct js_bytes
js_as_bytes(json_object *value)
{
	return (struct js_bytes){ js_as_string(value), json_object_get_string_len(value) };
}

void
js_sort(json_object *array, int (*compare)(const void *, const void *))
{
	json_object_array_sort(array, compare);
}
