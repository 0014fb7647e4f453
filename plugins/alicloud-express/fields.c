#include "plugins/alicloud-express/fields.h"

static void add_sent(json_object *sent, const struct field *field, json_object *value);

static json_object *
add_members(json_object *sent, const struct field *fields, json_object *given)
{
	for (; fields->name != NULL; fields++)
		add_sent(sent, fields, js_get(given, fields->name));
	return sent;
}

static void
add_sent(json_object *sent, const struct field *field, json_object *value)
{
	if (value == NULL) {
		if (field->kind == FIELD_LIFETIME)
			js_set(sent, JS_INT(field->wire, EPP_LIFETIME_DEFAULT_S));
	} else if (field->kind == FIELD_OBJECT && !is_set(field->wire)) {
		add_members(sent, field->members, value);
	} else if (field->kind == FIELD_OBJECT) {
		js_set(sent, JS_OWN(field->wire, add_members(js_object(), field->members, value)));
	} else if (field->kind == FIELD_LIST) {
		json_object *items = js_array();

		js_foreach (item, value)
			js_append(items, add_members(js_object(), field->members, item));
		js_set(sent, JS_OWN(field->wire, items));
	} else {
		js_set(sent, JS_REF(field->wire, value));
	}
}

int
fields_place(
    struct placement *placement, const struct field *fields, json_object *input, bool has_body, struct abx_error *err)
{
	auto_json json_object *query = js_object();
	const char *text = NULL;

	placement->body = has_body ? js_object() : NULL;
	for (const struct field *field = fields; field->name != NULL; field++) {
		json_object *value = js_get(input, field->name);

		/* A NUL would cut it short, and another resource would be named. */
		if (js_is(value, json_type_string) && js_read(input, err, JS_FIELD(field->name, &text)) < 0)
			return -1;
		if (field->kind == FIELD_SEGMENT)
			placement->segment = js_as_string(value);
		else if (field->kind != FIELD_LOCAL)
			add_sent(has_body && field->kind != FIELD_QUERY ? placement->body : query, field, value);
	}
	placement->query = js_sorted(query);

	struct cloud_pair *pair = placement->pairs = xalloc((js_count(query) + 1) * sizeof(*pair));
	js_foreach_member (member, placement->query)
		*pair++ = CLOUD_PAIR(member.key, js_as_text(member.value));
	return 0;
}

void
fields_release(struct placement *placement)
{
	js_release(&placement->query);
	js_release(&placement->body);
	free_at(&placement->pairs);
}

static json_object *
pick(const struct field *field, json_object *answer, json_object *input)
{
	json_object *value = is_set(field->wire) ? js_get(answer, field->wire) : answer, *items;

	switch (field->kind) {
	case FIELD_OBJECT:
		return value != NULL ? fields_pick(field->members, value, input) : NULL;
	case FIELD_LIST:
		items = js_array();
		js_foreach (item, value)
			js_append(items, fields_pick(field->members, item, input));
		return items;
	case FIELD_NULLABLE:
		return is_set(js_as_string(value)) ? js_ref(value) : NULL;
	case FIELD_ECHO:
		return js_ref(js_get(input, field->name));
	case FIELD_DONE:
		return js_bool(true);
	default:
		return js_ref(value);
	}
}

json_object *
fields_pick(const struct field *fields, json_object *answer, json_object *input)
{
	json_object *result = js_object();

	for (const struct field *field = fields; field->name != NULL; field++) {
		json_object *value = pick(field, answer, input);

		if (value != NULL || field->kind == FIELD_NULLABLE)
			js_set(result, JS_OWN(field->name, value));
	}
	return result;
}
