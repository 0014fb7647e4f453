#include "engine/manifest/value.h"

#include <math.h>

#define BYTES_PER_EFFORT 4
#define LOOKUP_EFFORT 8
#define SORT_EFFORT 40 /* per item */

bool
value_is_integer(json_object *value)
{
	return js_is(value, json_type_int) ||
	    (js_is_number(value) && truncl(js_as_number(value)) == js_as_number(value));
}

static bool
same_bytes(struct js_bytes a, struct js_bytes b, int64_t *effort)
{
	if (a.len != b.len)
		return false;
	*effort -= (int64_t)(a.len / BYTES_PER_EFFORT);
	return memcmp(a.data, b.data, a.len) == 0;
}

static bool
same_members(json_object *a, json_object *b, int64_t *effort)
{
	js_foreach_member (member, a) {
		*effort -= LOOKUP_EFFORT + (int64_t)(strlen(member.key) / BYTES_PER_EFFORT);
		if (!js_has(b, member.key) || !value_equal(member.value, js_get(b, member.key), effort))
			return false;
	}
	return true;
}

static bool
same_items(json_object *a, json_object *b, int64_t *effort)
{
	js_foreach (item, a)
		if (!value_equal(item, js_at(b, item_index), effort))
			return false;
	return true;
}

bool
value_equal(json_object *a, json_object *b, int64_t *effort)
{
	if ((*effort -= 6) < 0)
		return false;
	switch (js_type(a)) {
	case json_type_int:
	case json_type_double:
		return js_is_number(b) && js_as_number(a) == js_as_number(b);
	case json_type_string:
		return js_is(b, json_type_string) && same_bytes(js_as_bytes(a), js_as_bytes(b), effort);
	case json_type_array:
		return js_is(b, json_type_array) && js_count(a) == js_count(b) && same_items(a, b, effort);
	case json_type_object:
		return js_is(b, json_type_object) && js_count(a) == js_count(b) && same_members(a, b, effort);
	default:
		return js_type(a) == js_type(b) && js_is_bool(a, true) == js_is_bool(b, true);
	}
}

static uint64_t
mix(uint64_t hash, uint64_t more)
{
	hash = (hash ^ more) * UINT64_C(0x9e3779b97f4a7c15);
	return hash ^ (hash >> 29);
}

static uint64_t
hash_bytes(const char *bytes, size_t len, int64_t *effort)
{
	uint64_t hash = len;

	*effort -= (int64_t)(len / 2);
	for (size_t i = 0; i < len; i++)
		hash = mix(hash, (unsigned char)bytes[i]);
	return hash;
}

/* Equal values hash alike.  Collisions cost effort, never correctness. */
static uint64_t
hash_value(json_object *value, int64_t *effort)
{
	uint64_t hash = js_type(value);

	*effort -= LOOKUP_EFFORT;
	if (js_is_number(value)) {
		long double number = js_as_number(value);
		union {
			double real;
			uint64_t bits;
		} nearest = { (double)number + 0.0 }; /* + 0.0 turns -0 into 0 */

		/* Integers above 2^53 share their nearest double. */
		return mix(mix(0, nearest.bits), (uint64_t)(int64_t)(number - nearest.real));
	}
	if (js_is(value, json_type_string))
		return hash_bytes(js_as_bytes(value).data, js_as_bytes(value).len, effort);
	if (js_is(value, json_type_boolean))
		return mix(hash, js_is_bool(value, true));
	if (js_is(value, json_type_array))
		js_foreach (item, value)
			hash = mix(hash + 1, hash_value(item, effort));
	js_foreach_member (member, value)
		hash += mix(hash_bytes(member.key, strlen(member.key), effort) + 1, hash_value(member.value, effort));
	return hash;
}

struct hashed {
	uint64_t hash;
	json_object *value;
};

static int
compare_hashes(const void *a, const void *b)
{
	uint64_t first = ((const struct hashed *)a)->hash, second = ((const struct hashed *)b)->hash;

	return (first > second) - (first < second);
}

bool
value_has_duplicates(json_object *array, int64_t *effort)
{
	size_t count = js_count(array);

	if (count < 2 || (*effort -= (int64_t)count * SORT_EFFORT) < 0)
		return false;

	auto_free struct hashed *items = xalloc(count * sizeof(*items));
	js_foreach (item, array)
		items[item_index] = (struct hashed){ hash_value(item, effort), item };
	qsort(items, count, sizeof(*items), compare_hashes);
	for (size_t i = 0; i < count; i++)
		for (size_t j = i + 1; j < count && items[j].hash == items[i].hash && *effort >= 0; j++)
			if (value_equal(items[i].value, items[j].value, effort))
				return true;
	return false;
}

/* json-c reads an integer that does not fit as the nearest that does, so the two extremes are never what they seem. */
static bool
is_faithful(json_object *number)
{
	long double exact = js_as_number(number);

	return js_is(number, json_type_double) ? isfinite(exact) : exact != INT64_MIN && exact != UINT64_MAX;
}

static int
check_parts(json_object *value, const char *name, int depth, int depth_max, struct abx_error *err)
{
	if (depth > depth_max)
		return error_set(err, ABX_BAD_VALUE, "%s is more than %d levels deep", name, depth_max);
	if (js_is_number(value) && !is_faithful(value))
		return error_set(
		    err, ABX_BAD_VALUE, "%s holds a number that is not finite or needs over 64 bits", name);
	if (js_is(value, json_type_array))
		js_foreach (item, value)
			if (check_parts(item, name, depth + 1, depth_max, err) < 0)
				return -1;
	js_foreach_member (member, value) {
		if (list_index(JS_CHOICES("__proto__", "prototype", "constructor"), member.key) >= 0)
			return error_set(
			    err, ABX_BAD_VALUE, "%s may have no key named __proto__, prototype or constructor", name);
		if (check_parts(member.value, name, depth + 1, depth_max, err) < 0)
			return -1;
	}
	return 0;
}

int
value_check_limits(json_object *value, const char *name, size_t size_max, int depth_max, struct abx_error *err)
{
	size_t size;

	js_print(value, &size);
	if (size > size_max)
		return error_set(err, ABX_BAD_VALUE, "%s is over %zu %s as JSON", name,
		    size_max / (size_max < MIB ? KIB : MIB), size_max < MIB ? "KiB" : "MiB");
	return check_parts(value, name, 0, depth_max, err);
}
