#include "plugins/kubernetes/yaml.h"

#include <yaml.h>

/* An alias is converted wherever it is used, so it could make a small file endless. */
struct conversion {
	yaml_document_t document;
	size_t values;
	bool too_large;
};

static json_object *
convert_scalar(const yaml_node_t *node)
{
	const char *text = (const char *)node->data.scalar.value;
	bool is_null = node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
	    list_index(JS_CHOICES("", "~", "null", "Null", "NULL"), text) >= 0;

	return is_null ? NULL : js_string_len(text, node->data.scalar.length);
}

/* The key "<<" brings in the members of a mapping, or of several, that the object lacks. */
static void
merge(json_object *object, json_object *defaults)
{
	js_foreach (item, defaults)
		merge(object, item);
	js_foreach_member (member, defaults)
		if (!js_has(object, member.key))
			js_set(object, JS_REF(member.key, member.value));
}

static json_object *
convert(struct conversion *conversion, int index, int depth)
{
	const yaml_node_t *node = yaml_document_get_node(&conversion->document, index);

	if (node == NULL)
		return NULL;
	conversion->values += 1 + (node->type == YAML_SCALAR_NODE ? node->data.scalar.length / 64 : 0);
	if ((conversion->too_large |= depth > JS_DEPTH_MAX || conversion->values > JS_VALUES_MAX / 4))
		return NULL;
	if (node->type == YAML_SCALAR_NODE)
		return convert_scalar(node);
	if (node->type == YAML_SEQUENCE_NODE) {
		json_object *array = js_array();

		for (const int *item = node->data.sequence.items.start; item < node->data.sequence.items.top; item++)
			js_append(array, convert(conversion, *item, depth + 1));
		return array;
	}

	json_object *object = js_object();
	for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start; pair < node->data.mapping.pairs.top;
	     pair++) {
		auto_json json_object *key = convert(conversion, pair->key, depth + 1);
		auto_json json_object *value = convert(conversion, pair->value, depth + 1);

		if (streq(js_as_text(key), "<<"))
			merge(object, value);
		else
			js_set(object, JS_REF(js_as_text(key), value));
	}
	return object;
}

json_object *
yaml_to_json(const char *text, size_t len, struct abx_error *err)
{
	struct conversion conversion = { 0 };
	yaml_parser_t parser;

	if (!yaml_parser_initialize(&parser))
		xcheck(NULL);
	yaml_parser_set_input_string(&parser, (const unsigned char *)text, len);

	bool loaded = yaml_parser_load(&parser, &conversion.document);
	if (!loaded)
		error_set(err, ABX_CONFIG, "line %zu: %s", parser.problem_mark.line + 1, parser.problem ?: "not YAML");
	yaml_parser_delete(&parser);
	if (!loaded)
		return NULL;

	auto_json json_object *tree = convert(&conversion, 1, 0) ?: js_object();
	yaml_document_delete(&conversion.document);
	if (!conversion.too_large && js_is(tree, json_type_object))
		return take(&tree);
	error_set(err, ABX_CONFIG, conversion.too_large ? "it is too deep or too large" : "it is not a YAML mapping");
	return NULL;
}
