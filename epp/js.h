/* The one way to parse, build and read JSON.  As in json-c, NULL stands for null. */
#pragma once

#include <json-c/json_object.h>
#include <json-c/linkhash.h>

#include "epp/buf.h"
#include "epp/error.h"

#define JS_DEPTH_MAX 64
#define JS_CONTAINERS_MAX 131072
#define JS_VALUES_MAX 1000000

#define auto_json __attribute__((cleanup(js_release)))

void js_release(json_object **slot);
json_object *js_ref(json_object *value);

/* Strict and UTF-8 checked; the text must be one object.  Errors are ABX_BAD_VALUE. */
json_object *js_parse(const char *text, size_t len, struct abx_error *err);
json_object *js_parse_container(const char *text, size_t len, struct abx_error *err); /* or an array */

/* A file of at most limit bytes that holds one object.  If it is missing, the error is ABX_NO_FILE. */
json_object *js_load(int dir, const char *path, size_t limit, struct abx_error *err);

/* Append value as one line of JSON.  This is for the wire: it is several times as fast as js_print. */
void js_write(struct buf *out, json_object *value);

/* The text is lent until value is printed again, changed or freed. */
const char *js_print(json_object *value, size_t *ret_len);
const char *js_print_pretty(json_object *value);

/* Building.  Strings are copied, with anything that is not UTF-8 replaced; a NULL string is null. */

struct js_member {
	const char *key;
	json_object *value; /* consumed */
	bool literal_key, omit_null;
};

#define JS_OWN(key, value) ((struct js_member){ key, value, __builtin_constant_p(key), false })
#define JS_REF(key, value) JS_OWN(key, js_ref(value))
#define JS_STR(key, text) JS_OWN(key, js_string(text))
#define JS_INT(key, number) JS_OWN(key, js_int(number))
#define JS_BOOL(key, flag) JS_OWN(key, js_bool(flag))
#define JS_NULL(key) JS_OWN(key, NULL)
/* The same member, left out when it is null. */
#define JS_OPTIONAL(member) js_optional(member)

#define JS_MEMBERS(...) ((const struct js_member[]){ __VA_ARGS__ __VA_OPT__(, ){ 0 } })
#define js_object(...) js_set_members(NULL, JS_MEMBERS(__VA_ARGS__))
#define js_set(object, ...) ((void)js_set_members(object, JS_MEMBERS(__VA_ARGS__)))

json_object *js_set_members(json_object *object, const struct js_member *members);
void js_set_all(json_object *object, json_object *members); /* each of another object's */
struct js_member js_optional(struct js_member member);
json_object *js_string(const char *text);
json_object *js_string_len(const char *bytes, size_t len);
json_object *js_int(int64_t number);
json_object *js_bool(bool flag);
json_object *js_number(double number);
json_object *js_array(void);
json_object *js_strings(const char *const *list);
void js_append(json_object *array, json_object *consumed);
void js_remove(json_object *object, const char *key);
void js_remove_item(json_object *array, json_object *item);                   /* that very object, not an equal one */
void js_sort(json_object *array, int (*compare)(const void *, const void *)); /* as qsort, of json_object * */

/* A shallow copy of an object; NULL gives {}. */
json_object *js_copy(json_object *object);

/* A deep copy with the keys of every object in byte order. */
json_object *js_sorted(json_object *value);

/* Looking.  These lend what they return, and treat a value of another type as absent. */

json_object *js_get(json_object *object, const char *key);
bool js_has(json_object *object, const char *key); /* true for null too */
const char *js_as_string(json_object *value);
bool js_is(json_object *value, json_type type);
size_t js_count(json_object *array_or_object);
json_object *js_at(json_object *array, size_t index);
bool js_contains(json_object *array, const char *text);
json_type js_type(json_object *value);
const char *js_type_name(json_object *value); /* as JSON calls it: an integer is a number */
bool js_is_number(json_object *value);
bool js_is_bool(json_object *value, bool which);
long double js_as_number(json_object *value); /* exact, for integers too */

/* A string as it is, and any other value as its JSON text. */
const char *js_as_text(json_object *value);

#define js_foreach(item, array) \
	for (size_t item##_index = 0, item##_go = 1; item##_go && item##_index < js_count(array); item##_index++) \
		for (json_object * (item) = (item##_go = 0, js_at(array, item##_index)); !item##_go; item##_go = 1)

struct js_cursor {
	const char *key;
	json_object *value;
	const struct lh_entry *next;
};

struct js_cursor js_first_member(json_object *object);
struct js_cursor js_next_member(const struct lh_entry *entry);

#define js_foreach_member(member, object) \
	for (struct js_cursor member = js_first_member(object); (member).key != NULL; \
	     (member) = js_next_member((member).next))

/* Reading: js_read(object, err, JS_FIELD("timeout", &timeout, .required = true, .min = 1), ...). */

/* A string that may hold NULs. */
struct js_bytes {
	const char *data;
	size_t len;
};

struct js_bytes js_as_bytes(json_object *value);

enum js_kind { JS_KIND_STRING, JS_KIND_BYTES, JS_KIND_INT, JS_KIND_NUMBER, JS_KIND_BOOL, JS_KIND_TREE };

enum js_shape {
	JS_ANY,
	JS_OBJECT,
	JS_ARRAY,
	JS_STRINGS,     /* an array of strings */
	JS_STRING_MAP,  /* an object of strings */
	JS_ENVIRONMENT, /* the same, with keys that can name a variable */
};

struct js_field {
	const char *name;
	void *target; /* left alone when the member is absent or null */
	enum js_kind kind;
	bool required;              /* and, for a C string, not empty */
	int64_t min, max;           /* for numbers; checked when either is set, and a max of 0 is none */
	const char *const *choices; /* for strings; NULL-ended */
	enum js_shape shape;        /* for a json_object * */
};

/* clang-format off */
#define JS_FIELD(key, pointer, ...) \
	{ .name = key, .target = pointer, .kind = _Generic(pointer, \
	    const char **: JS_KIND_STRING, struct js_bytes *: JS_KIND_BYTES, int64_t *: JS_KIND_INT, \
	    double *: JS_KIND_NUMBER, bool *: JS_KIND_BOOL, json_object **: JS_KIND_TREE), __VA_ARGS__ }
/* clang-format on */

#define JS_CHOICES(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define JS_FIELDS(...) ((const struct js_field[]){ __VA_ARGS__, { 0 } })

/*
 * Check presence, type, range and embedded NULs, and store each field, lent from the tree.  A NULL object
 * reads as {}.  The error is ABX_BAD_VALUE and names the field.  js_read_text also takes numbers and
 * booleans that are written as strings, as in a query or a command line.
 */
#define js_read(object, err, ...) js_read_fields(object, JS_FIELDS(__VA_ARGS__), false, err)
#define js_read_text(object, err, ...) js_read_fields(object, JS_FIELDS(__VA_ARGS__), true, err)

int js_read_fields(json_object *object, const struct js_field *fields, bool from_text, struct abx_error *err);
