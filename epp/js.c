#include "epp/js.h"

#include <json-c/json_tokener.h>
#include <limits.h>
#include <stdatomic.h>

#include "epp/text.h"

#define PRINT_FLAGS JSON_C_TO_STRING_NOSLASHESCAPE
#define SPARE_TOKENER_MAX (16 * KIB)

void
js_release(json_object **slot)
{
	json_object_put(take(slot));
}

json_object *
js_ref(json_object *value)
{
	return json_object_get(value);
}

/* json-c cuts a key at its first NUL without a word.  The text is known to be valid JSON. */
static int
refuse_nul_in_keys(const char *text, size_t len, struct abx_error *err)
{
	const char *end = text + len;

	if (memmem(text, len, "\\u0000", 6) == NULL)
		return 0;
	for (const char *s = text; s < end && (s = memchr(s, '"', end - s)) != NULL;) {
		const char *start = s++;
		bool has_nul = false;

		for (; s < end && *s != '"'; s += *s == '\\' ? 2 : 1)
			has_nul |= end - s >= 6 && memcmp(s, "\\u0000", 6) == 0;

		int quoted_len = (int)min_size(++s - start, 80);
		while (s < end && (unsigned char)*s <= ' ')
			s++;
		if (has_nul && s < end && *s == ':')
			return error_set(err, ABX_BAD_VALUE, "the name %.*s holds a NUL", quoted_len, start);
	}
	return 0;
}

/* The quote that closes the string which opens at s, or the end of the text. */
static const char *
string_end(const char *s, const char *end)
{
	while ((s = memchr(s + 1, '"', end - s - 1)) != NULL) {
		size_t backslashes = 0;

		while (s[-1 - (ptrdiff_t)backslashes] == '\\')
			backslashes++;
		if (backslashes % 2 == 0)
			return s;
	}
	return end - 1;
}

/* json-c spends most of a kilobyte on each object, so the length of the text does not bound its tree. */
static bool
too_many_values(const char *text, size_t len)
{
	size_t containers = 0, commas = 0;

	if (len <= JS_CONTAINERS_MAX)
		return false;
	for (const char *s = text, *end = text + len; s < end; s++) {
		if (*s == '"')
			s = string_end(s, end);
		containers += *s == '{' || *s == '[';
		commas += *s == ',';
	}
	return containers > JS_CONTAINERS_MAX || commas > JS_VALUES_MAX;
}

/* Making a tokener costs as much as parsing a small message, so one is kept for whichever thread comes next. */
static json_tokener *_Atomic spare_tokener;

static json_tokener *
borrow_tokener(void)
{
	json_tokener *tokener = atomic_exchange(&spare_tokener, NULL) ?: xcheck(json_tokener_new_ex(JS_DEPTH_MAX));

	json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
	return tokener;
}

/* A reset leaves it room for its longest string and, after a failure, half of a surrogate pair. */
static void
return_tokener(json_tokener *tokener, bool worth_keeping)
{
	json_tokener_reset(tokener);
	if (worth_keeping)
		tokener = atomic_exchange(&spare_tokener, tokener);
	if (tokener != NULL)
		json_tokener_free(tokener);
}

static json_object *
parse(const char *text, size_t len, bool takes_array, struct abx_error *err)
{
	if (len >= INT_MAX || !utf8_valid(text, len)) {
		error_set(err, ABX_BAD_VALUE, len >= INT_MAX ? "too large to be JSON" : "not UTF-8");
		return NULL;
	}
	if (too_many_values(text, len)) {
		error_set(err, ABX_BAD_VALUE, "over JSON's limit of %d objects and arrays or %d values",
		    JS_CONTAINERS_MAX, JS_VALUES_MAX);
		return NULL;
	}

	json_tokener *tokener = borrow_tokener();
	auto_json json_object *value = json_tokener_parse_ex(tokener, text, (int)len);
	enum json_tokener_error status = json_tokener_get_error(tokener);
	size_t used = json_tokener_get_parse_end(tokener);
	return_tokener(tokener, status == json_tokener_success && len <= SPARE_TOKENER_MAX);

	if (status == json_tokener_continue)
		error_set(err, ABX_BAD_VALUE, "not a whole JSON object");
	else if (status != json_tokener_success)
		error_set(err, ABX_BAD_VALUE, "not JSON (%s at byte %zu)", json_tokener_error_desc(status), used);
	else if (used != len)
		error_set(err, ABX_BAD_VALUE, "not JSON (stray text at byte %zu)", used);
	else if (!js_is(value, json_type_object) && !(takes_array && js_is(value, json_type_array)))
		error_set(err, ABX_BAD_VALUE, "not a JSON object");
	else if (refuse_nul_in_keys(text, len, err) == 0)
		return take(&value);
	return NULL;
}

json_object *
js_parse(const char *text, size_t len, struct abx_error *err)
{
	return parse(text, len, false, err);
}

json_object *
js_parse_container(const char *text, size_t len, struct abx_error *err)
{
	return parse(text, len, true, err);
}

json_object *
js_load(int dir, const char *path, size_t limit, struct abx_error *err)
{
	size_t len;
	auto_free char *text = read_file_at(dir, path, limit, &len);

	if (text != NULL)
		return js_parse(text, len, err);
	error_errno(err, errno == ENOENT ? ABX_NO_FILE : ABX_FILE, "cannot read it");
	return NULL;
}

const char *
js_print(json_object *value, size_t *ret_len)
{
	return xcheck((void *)json_object_to_json_string_length(value, PRINT_FLAGS, ret_len));
}

static void
write_string(struct buf *out, const char *bytes, size_t len)
{
	buf_add_byte(out, '"');
	text_escape(out, bytes, len);
	buf_add_byte(out, '"');
}

void
js_write(struct buf *out, json_object *value)
{
	json_type type = json_object_get_type(value);
	size_t start = out->len;

	if (type == json_type_string) {
		write_string(out, json_object_get_string(value), json_object_get_string_len(value));
	} else if (type == json_type_int && json_object_get_int64(value) < INT64_MAX) {
		buf_add_int(out, json_object_get_int64(value));
	} else if (type == json_type_array) {
		buf_add_byte(out, '[');
		js_foreach (item, value) {
			if (item_index > 0)
				buf_add_byte(out, ',');
			js_write(out, item);
		}
		buf_add_byte(out, ']');
	} else if (type == json_type_object) {
		buf_add_byte(out, '{');
		js_foreach_member (member, value) {
			if (out->len > start + 1)
				buf_add_byte(out, ',');
			write_string(out, member.key, strlen(member.key));
			buf_add_byte(out, ':');
			js_write(out, member.value);
		}
		buf_add_byte(out, '}');
	} else {
		buf_add_text(out, js_print(value, NULL));
	}
}

/* Before 0.17, json-c breaks a line inside [] and {}.  No string holds a raw line break. */
static char *
close_empty_containers(char *text)
{
	char *out = text;

	for (const char *in = text; (*out++ = *in) != '\0'; in++) {
		size_t gap = (*in == '[' || *in == '{') && in[1] == '\n' ? strspn(in + 1, "\n ") : 0;

		if (in[gap + 1] == ']' || in[gap + 1] == '}')
			in += gap;
	}
	return text;
}

const char *
js_print_pretty(json_object *value)
{
	int flags = PRINT_FLAGS | JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED;

	if (value == NULL)
		return "null";
	return close_empty_containers(xcheck((void *)json_object_to_json_string_ext(value, flags)));
}

json_object *
js_set_members(json_object *object, const struct js_member *members)
{
	if (object == NULL)
		object = xcheck(json_object_new_object());
	for (const struct js_member *m = members; m->key != NULL; m++) {
		unsigned flags = m->literal_key ? JSON_C_OBJECT_ADD_CONSTANT_KEY : 0; /* saves copying it */

		if ((m->value != NULL || !m->omit_null) &&
		    json_object_object_add_ex(object, m->key, m->value, flags) < 0)
			xcheck(NULL);
	}
	return object;
}

struct js_member
js_optional(struct js_member member)
{
	member.omit_null = true;
	return member;
}

json_object *
js_string(const char *text)
{
	return text == NULL ? NULL : js_string_len(text, strlen(text));
}

json_object *
js_string_len(const char *bytes, size_t len)
{
	auto_buf struct buf repaired = { 0 };

	if (!utf8_valid(bytes, len)) {
		utf8_repair(&repaired, bytes, len);
		bytes = repaired.data;
		len = repaired.len;
	}
	return xcheck(json_object_new_string_len(len > 0 ? bytes : "", (int)len));
}

json_object *
js_int(int64_t number)
{
	return xcheck(json_object_new_int64(number));
}

json_object *
js_bool(bool flag)
{
	return xcheck(json_object_new_boolean(flag));
}

json_object *
js_number(double number)
{
	return xcheck(json_object_new_double(number));
}

json_object *
js_array(void)
{
	return xcheck(json_object_new_array());
}

json_object *
js_strings(const char *const *list)
{
	json_object *array = js_array();

	for (; list != NULL && *list != NULL; list++)
		js_append(array, js_string(*list));
	return array;
}

void
js_append(json_object *array, json_object *consumed)
{
	if (json_object_array_add(array, consumed) < 0)
		xcheck(NULL);
}

void
js_remove(json_object *object, const char *key)
{
	json_object_object_del(object, key);
}

void
js_remove_item(json_object *array, json_object *item)
{
	js_foreach (each, array) {
		if (each == item) {
			json_object_array_del_idx(array, each_index, 1);
			return;
		}
	}
}

void
js_set_all(json_object *object, json_object *members)
{
	js_foreach_member (member, members)
		js_set(object, JS_REF(member.key, member.value));
}

json_object *
js_copy(json_object *object)
{
	json_object *copy = js_object();

	js_set_all(copy, object);
	return copy;
}

json_object *
js_sorted(json_object *value)
{
	auto_strv struct strv keys = { 0 };
	json_object *copy;

	if (js_is(value, json_type_array)) {
		copy = js_array();
		js_foreach (item, value)
			js_append(copy, js_sorted(item));
		return copy;
	}
	if (!js_is(value, json_type_object))
		return js_ref(value);

	js_foreach_member (member, value)
		strv_push(&keys, xstrdup(member.key));
	strv_sort(&keys);
	copy = js_object();
	for (size_t i = 0; i < keys.count; i++)
		js_set(copy, JS_OWN(keys.items[i], js_sorted(js_get(value, keys.items[i]))));
	return copy;
}

json_object *
js_get(json_object *object, const char *key)
{
	json_object *value;

	return json_object_object_get_ex(object, key, &value) ? value : NULL;
}

bool
js_has(json_object *object, const char *key)
{
	return json_object_object_get_ex(object, key, NULL);
}

const char *
js_as_string(json_object *value)
{
	return js_is(value, json_type_string) ? json_object_get_string(value) : NULL;
}

const char *
js_as_text(json_object *value)
{
	return js_is(value, json_type_string) ? json_object_get_string(value) : js_print(value, NULL);
}

bool
js_is(json_object *value, json_type type)
{
	return json_object_is_type(value, type);
}

size_t
js_count(json_object *array_or_object)
{
	if (js_is(array_or_object, json_type_array))
		return json_object_array_length(array_or_object);
	return js_is(array_or_object, json_type_object) ? json_object_object_length(array_or_object) : 0;
}

json_object *
js_at(json_object *array, size_t index)
{
	return js_is(array, json_type_array) ? json_object_array_get_idx(array, index) : NULL;
}

bool
js_contains(json_object *array, const char *text)
{
	js_foreach (item, array)
		if (js_is(item, json_type_string) && streq(js_as_string(item), text))
			return true;
	return false;
}

struct js_cursor
js_first_member(json_object *object)
{
	return js_next_member(js_is(object, json_type_object) ? lh_table_head(json_object_get_object(object)) : NULL);
}

struct js_cursor
js_next_member(const struct lh_entry *entry)
{
	if (entry == NULL)
		return (struct js_cursor){ 0 };
	return (struct js_cursor){ lh_entry_k(entry), lh_entry_v(entry), lh_entry_next(entry) };
}
