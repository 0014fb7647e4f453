/*
 * Validating a value.  Without references, no part of a schema meets a part of the value twice; but the product of
 * their sizes is still minutes of work, so every step is paid for from a fixed allowance.
 */
#include "engine/manifest/schema.h"

#include <float.h>
#include <math.h>

#include "engine/manifest/value.h"

#define EFFORT_PER_BYTE 32
#define STEP_EFFORT 12
#define BYTES_PER_EFFORT 4

struct run {
	int64_t effort;
	bool trying; /* inside anyOf and its kin, where a misfit is no news */

	/* The misfit: "must be at least" and the schema's 1.  Its place is gathered on the way out, so last part first.
	 */
	const char *complaint;
	json_object *detail;
	bool lists_keys; /* of detail, rather than all of it */
	struct strv place;
};

/* One keyword of one schema, applied to one value. */
struct step {
	struct run *run;
	const struct keyword *keyword;
	json_object *schema, *argument, *value;
};

enum { BELOW = 1, EQUAL = 2, ABOVE = 4 };

struct keyword {
	const char *name;
	bool (*holds)(const struct step *step);
	json_type type; /* of the values that it is about: json_type_null is all, and json_type_double any number */
	int allowed;    /* for a bound: where the value may lie */
	const char *complaint;
};

static bool fits(struct run *run, json_object *schema, json_object *value);

static bool
complain(struct run *run, const char *complaint, json_object *detail)
{
	run->complaint = complaint;
	run->detail = detail;
	run->lists_keys = false;
	return false;
}

static bool
complain_of_stranger(struct run *run, json_object *properties)
{
	complain(run, js_count(properties) > 0 ? "may have only the properties" : "must be empty", properties);
	run->lists_keys = true;
	return false;
}

static bool
refuse(const struct step *step)
{
	return complain(step->run, step->keyword->complaint, NULL);
}

static bool
refuse_with_argument(const struct step *step)
{
	return complain(step->run, step->keyword->complaint, step->argument);
}

static bool
would_fit(struct run *run, json_object *schema, json_object *value)
{
	bool was_trying = run->trying;

	run->trying = true;
	bool verdict = fits(run, schema, value);
	run->trying = was_trying;
	return verdict;
}

static bool
item_fits(const struct step *step, json_object *schema, size_t index)
{
	if (fits(step->run, schema, js_at(step->value, index)))
		return true;
	if (!step->run->trying)
		strv_push(&step->run->place, xformat("[%zu]", index));
	return false;
}

static bool
member_fits(struct run *run, json_object *schema, json_object *value, const char *shown_key)
{
	if (fits(run, schema, value))
		return true;
	if (!run->trying)
		strv_push(&run->place, xformat(".%s", shown_key));
	return false;
}

static bool
has_key(struct run *run, json_object *object, const char *key)
{
	run->effort -= STEP_EFFORT + (int64_t)(strlen(key) / BYTES_PER_EFFORT);
	return js_has(object, key);
}

static bool
is_of_type(json_object *value, const char *type)
{
	if (streq(type, "integer"))
		return value_is_integer(value);
	return streq(type, js_type_name(value));
}

static bool
holds_type(const struct step *step)
{
	if (js_is(step->argument, json_type_string))
		return is_of_type(step->value, js_as_string(step->argument)) || refuse_with_argument(step);
	js_foreach (type, step->argument) {
		step->run->effort -= STEP_EFFORT;
		if (is_of_type(step->value, js_as_string(type)))
			return true;
	}
	return refuse_with_argument(step);
}

static bool
holds_const(const struct step *step)
{
	return value_equal(step->argument, step->value, &step->run->effort) || refuse_with_argument(step);
}

static bool
holds_enum(const struct step *step)
{
	for (size_t i = 0, count = js_count(step->argument); i < count; i++)
		if (value_equal(js_at(step->argument, i), step->value, &step->run->effort))
			return true;
	return refuse_with_argument(step);
}

/* What a bound is about: a number itself, the characters of a string, or the parts of anything else. */
static long double
measure(struct run *run, json_object *value)
{
	if (!js_is(value, json_type_string))
		return js_is_number(value) ? js_as_number(value) : (long double)js_count(value);

	struct js_bytes text = js_as_bytes(value);
	size_t characters = 0;
	run->effort -= (int64_t)(text.len / BYTES_PER_EFFORT);
	for (size_t i = 0; i < text.len; i++)
		characters += (text.data[i] & 0xc0) != 0x80;
	return (long double)characters;
}

static bool
holds_bound(const struct step *step)
{
	long double size = measure(step->run, step->value), bound = js_as_number(step->argument);
	int side = size < bound ? BELOW : size > bound ? ABOVE : EQUAL;

	return (step->keyword->allowed & side) != 0 || refuse_with_argument(step);
}

static bool
holds_multiple(const struct step *step)
{
	long double number = js_as_number(step->value), unit = js_as_number(step->argument);
	/* Neither 19.99 nor 0.01 is exact in binary. */
	long double slack = value_is_integer(step->argument) ? 0 : fabsl(number) * DBL_EPSILON;

	/* A remainder is a long division, as long as the quotient. */
	step->run->effort -= STEP_EFFORT + (fabsl(number) > unit ? ilogbl(number / unit) / 2 : 0);
	return fabsl(remainderl(number, unit)) <= slack || refuse_with_argument(step);
}

static bool
rest_fits(const struct step *step, size_t first)
{
	for (size_t i = first, count = js_count(step->value); i < count; i++)
		if (!item_fits(step, step->argument, i))
			return false;
	return true;
}

static bool
holds_items(const struct step *step)
{
	if (!js_is(step->argument, json_type_array))
		return rest_fits(step, 0);
	for (size_t i = 0; i < min_size(js_count(step->argument), js_count(step->value)); i++)
		if (!item_fits(step, js_at(step->argument, i), i))
			return false;
	return true;
}

static bool
holds_additional_items(const struct step *step)
{
	json_object *items = js_get(step->schema, "items");

	return !js_is(items, json_type_array) || rest_fits(step, js_count(items));
}

static bool
holds_unique(const struct step *step)
{
	return !js_is_bool(step->argument, true) || !value_has_duplicates(step->value, &step->run->effort) ||
	    refuse(step);
}

static bool
holds_contains(const struct step *step)
{
	js_foreach (item, step->value)
		if (would_fit(step->run, step->argument, item))
			return true;
	return refuse(step);
}

static bool
holds_properties(const struct step *step)
{
	js_foreach_member (member, step->value)
		if (has_key(step->run, step->argument, member.key) &&
		    !member_fits(step->run, js_get(step->argument, member.key), member.value, member.key))
			return false;
	return true;
}

/* A key that the schema does not name is the value's own text, which no message shows. */
static bool
holds_additional_properties(const struct step *step)
{
	json_object *named = js_get(step->schema, "properties");
	bool closed = js_is_bool(step->argument, false);

	js_foreach_member (member, step->value) {
		if (has_key(step->run, named, member.key))
			continue;
		if (closed)
			return complain_of_stranger(step->run, named);
		if (!member_fits(step->run, step->argument, member.value, "*"))
			return false;
	}
	return true;
}

static bool
holds_property_names(const struct step *step)
{
	js_foreach_member (member, step->value) {
		auto_json json_object *name = js_string(member.key);

		step->run->effort -= 2 * STEP_EFFORT + (int64_t)(strlen(member.key) / BYTES_PER_EFFORT);
		if (!would_fit(step->run, step->argument, name))
			return refuse(step);
	}
	return true;
}

static bool
has_all(const struct step *step, json_object *names)
{
	js_foreach (name, names)
		if (!has_key(step->run, step->value, js_as_string(name)))
			return complain(step->run, "must have the property", name);
	return true;
}

static bool
holds_required(const struct step *step)
{
	return has_all(step, step->argument);
}

static bool
holds_dependencies(const struct step *step)
{
	js_foreach_member (needs, step->argument)
		if (has_key(step->run, step->value, needs.key) &&
		    !(js_is(needs.value, json_type_array) ? has_all(step, needs.value)
							  : fits(step->run, needs.value, step->value)))
			return false;
	return true;
}

static bool
holds_all(const struct step *step)
{
	js_foreach (schema, step->argument)
		if (!fits(step->run, schema, step->value))
			return false;
	return true;
}

static size_t
count_fitting(const struct step *step, size_t enough)
{
	size_t found = 0;

	for (size_t i = 0; i < js_count(step->argument) && found < enough; i++)
		found += would_fit(step->run, js_at(step->argument, i), step->value);
	return found;
}

static bool
holds_any(const struct step *step)
{
	return count_fitting(step, 1) == 1 || refuse(step);
}

static bool
holds_one(const struct step *step)
{
	return count_fitting(step, 2) == 1 || refuse(step);
}

static bool
holds_not(const struct step *step)
{
	return !would_fit(step->run, step->argument, step->value) || refuse(step);
}

static bool
holds_if(const struct step *step)
{
	json_object *branch = js_get(step->schema, would_fit(step->run, step->argument, step->value) ? "then" : "else");

	return branch == NULL || fits(step->run, branch, step->value);
}

/* In byte order.  The keywords that are missing here assert nothing by themselves. */
static const struct keyword keywords[] = {
	{ "additionalItems", holds_additional_items, .type = json_type_array },
	{ "additionalProperties", holds_additional_properties, .type = json_type_object },
	{ "allOf", .holds = holds_all },
	{ "anyOf", holds_any, .complaint = "must fit one of the schemas in anyOf" },
	{ "const", holds_const, .complaint = "must be" },
	{ "contains", holds_contains, json_type_array, 0, "must have an item that fits the schema in contains" },
	{ "dependencies", holds_dependencies, .type = json_type_object },
	{ "enum", holds_enum, .complaint = "must be one of" },
	{ "exclusiveMaximum", holds_bound, json_type_double, BELOW, "must be below" },
	{ "exclusiveMinimum", holds_bound, json_type_double, ABOVE, "must be above" },
	{ "if", .holds = holds_if },
	{ "items", holds_items, .type = json_type_array },
	{ "maxItems", holds_bound, json_type_array, BELOW | EQUAL, "must have a length of at most" },
	{ "maxLength", holds_bound, json_type_string, BELOW | EQUAL, "must have a length of at most" },
	{ "maxProperties", holds_bound, json_type_object, BELOW | EQUAL, "must have a property count of at most" },
	{ "maximum", holds_bound, json_type_double, BELOW | EQUAL, "must be at most" },
	{ "minItems", holds_bound, json_type_array, ABOVE | EQUAL, "must have a length of at least" },
	{ "minLength", holds_bound, json_type_string, ABOVE | EQUAL, "must have a length of at least" },
	{ "minProperties", holds_bound, json_type_object, ABOVE | EQUAL, "must have a property count of at least" },
	{ "minimum", holds_bound, json_type_double, ABOVE | EQUAL, "must be at least" },
	{ "multipleOf", holds_multiple, json_type_double, 0, "must be a multiple of" },
	{ "not", holds_not, .complaint = "must not fit the schema in not" },
	{ "oneOf", holds_one, .complaint = "must fit exactly one of the schemas in oneOf" },
	{ "properties", holds_properties, .type = json_type_object },
	{ "propertyNames", holds_property_names, json_type_object, 0, "has a key that does not fit propertyNames" },
	{ "required", holds_required, .type = json_type_object },
	{ "type", holds_type, .complaint = "must be of the type" },
	{ "uniqueItems", holds_unique, json_type_array, 0, "must not hold an item twice" },
};

static int
compare_keyword(const void *name, const void *keyword)
{
	return strcmp(name, ((const struct keyword *)keyword)->name);
}

static bool
fits(struct run *run, json_object *schema, json_object *value)
{
	json_type type = js_is_number(value) ? json_type_double : js_type(value);

	if ((run->effort -= STEP_EFFORT / 2) < 0)
		return false;
	if (js_is(schema, json_type_boolean))
		return js_is_bool(schema, true) || complain(run, "is not allowed", NULL);
	js_foreach_member (member, schema) {
		const struct keyword *keyword =
		    bsearch(member.key, keywords, countof(keywords), sizeof(*keywords), compare_keyword);

		if ((run->effort -= STEP_EFFORT) < 0)
			return false;
		if (keyword != NULL && (keyword->type == json_type_null || keyword->type == type) &&
		    !keyword->holds(&(struct step){ run, keyword, schema, member.value, value }))
			return false;
	}
	return true;
}

static void
describe_misfit(const struct run *run, struct buf *text)
{
	const char *separator = " ";

	for (size_t i = run->place.count; i > 0; i--)
		buf_add_text(text, run->place.items[i - 1]);
	buf_printf(text, " %s", run->complaint);
	if (!run->lists_keys) {
		if (run->detail != NULL)
			buf_printf(text, " %.600s", js_print(run->detail, NULL));
		return;
	}
	js_foreach_member (property, run->detail) {
		buf_printf(text, "%s%s", separator, property.key);
		separator = ", ";
	}
}

int
schema_validate(json_object *schema, json_object *value, const char *name, size_t size_max, struct abx_error *err)
{
	struct run run = { .effort = (int64_t)size_max * EFFORT_PER_BYTE };
	auto_buf struct buf text = { 0 };
	bool verdict = fits(&run, schema, value);

	/* Once the allowance is spent every part fails, which "not" turns into a verdict that means nothing. */
	if (run.effort < 0)
		buf_add_text(&text, " takes too much work to check against its schema");
	else if (!verdict)
		describe_misfit(&run, &text);
	strv_release(&run.place);
	return text.len == 0 ? 0 : error_set(err, ABX_BAD_VALUE, "%s%s", name, buf_text(&text));
}
