#include "engine/manifest/schema.h"
#include "tests/unit/support.h"

/* JSON of any type, in which ' stands for a double quote. */
static json_object *
written(const char *text)
{
	auto_free char *wrapped = xformat("{'it':%s}", text);

	for (char *quote; (quote = strchr(wrapped, '\'')) != NULL;)
		*quote = '"';

	auto_json json_object *holder = parsed(wrapped);
	return js_ref(js_get(holder, "it"));
}

static const char *
verdict(const char *schema_text, const char *value_text)
{
	static struct abx_error err;
	auto_json json_object *schema = written(schema_text), *value = written(value_text);

	cr_assert_eq(schema_check(schema, "schema", &err), 0, "%s", err.msg);
	return schema_validate(schema, value, "it", MIB, &err) == 0 ? "" : err.msg;
}

Test(schema, each_keyword_accepts_and_refuses)
{
	static const struct {
		const char *schema, *good, *bad, *message;
	} cases[] = {
		{ "{'type':'integer'}", "1.0", "1.5", "it must be of the type \"integer\"" },
		{ "{'type':['null','number']}", "null", "'1'", "it must be of the type [\"null\",\"number\"]" },
		{ "{'const':{'a':1,'b':null}}", "{'b':null,'a':1.0}", "{'a':1,'c':null}",
		    "it must be {\"a\":1,\"b\":null}" },
		{ "{'enum':[0,'a']}", "-0.0", "false", "it must be one of [0,\"a\"]" },
		{ "{'enum':['a']}", "'a'", "'a\\u0000'", "it must be one of [\"a\"]" },
		{ "{'minimum':2}", "2", "1.9", "it must be at least 2" },
		{ "{'maximum':9007199254740992}", "'a'", "9007199254740993", "it must be at most 9007199254740992" },
		{ "{'exclusiveMinimum':2}", "2.1", "2", "it must be above 2" },
		{ "{'exclusiveMaximum':2}", "-3", "2.0", "it must be below 2" },
		{ "{'multipleOf':0.01}", "19.99", "19.995", "it must be a multiple of 0.01" },
		{ "{'multipleOf':2}", "-4", "9007199254740993", "it must be a multiple of 2" },
		{ "{'minLength':2}", "'a\\u0000'", "'😀'", "it must have a length of at least 2" },
		{ "{'maxLength':1}", "'😀'", "'ab'", "it must have a length of at most 1" },
		{ "{'minItems':1}", "{}", "[]", "it must have a length of at least 1" },
		{ "{'maxItems':1}", "[1]", "[1,2]", "it must have a length of at most 1" },
		{ "{'items':{'items':false}}", "[[],1]", "[[],[1]]", "it[1][0] is not allowed" },
		{ "{'items':[true,{'const':1}]}", "[0]", "[0,2]", "it[1] must be 1" },
		{ "{'items':[true],'additionalItems':false}", "[1]", "[1,2]", "it[1] is not allowed" },
		{ "{'additionalItems':false,'uniqueItems':true}", "[0,false,[1,2],[2,1]]",
		    "[{'a':0,'b':2},1,{'b':2.0,'a':-0.0}]", "it must not hold an item twice" },
		{ "{'contains':{'const':1}}", "[0,1]", "[]", "it must have an item that fits the schema in contains" },
		{ "{'properties':{'format':{'const':1}}}", "{'b':2}", "{'format':null}", "it.format must be 1" },
		{ "{'required':['a']}", "{'a':null}", "{'b':1}", "it must have the property \"a\"" },
		{ "{'additionalProperties':false}", "[1]", "{'secret':1}", "it must be empty" },
		{ "{'properties':{'a':true},'additionalProperties':{'const':1}}", "{'a':2}", "{'secret':2}",
		    "it.* must be 1" },
		{ "{'propertyNames':{'maxLength':1}}", "{'a':1}", "{'ab':1}",
		    "it has a key that does not fit propertyNames" },
		{ "{'minProperties':1}", "{'a':1}", "{}", "it must have a property count of at least 1" },
		{ "{'maxProperties':0}", "{}", "{'a':1}", "it must have a property count of at most 0" },
		{ "{'dependencies':{'a':['b']}}", "{'b':1}", "{'a':1}", "it must have the property \"b\"" },
		{ "{'dependencies':{'a':false}}", "{'b':1}", "{'a':1}", "it is not allowed" },
		{ "{'allOf':[{'minimum':1},{'maximum':2}]}", "2", "3", "it must be at most 2" },
		{ "{'anyOf':[{'items':false},{'minItems':2}]}", "[1,2]", "[1]",
		    "it must fit one of the schemas in anyOf" },
		{ "{'oneOf':[{'minimum':1},{'maximum':2}]}", "3", "2",
		    "it must fit exactly one of the schemas in oneOf" },
		{ "{'not':{'const':1}}", "2", "1", "it must not fit the schema in not" },
		{ "{'if':{'minimum':1},'then':{'const':5}}", "0", "2", "it must be 5" },
		{ "{'if':{'minimum':1},'else':{'const':0},'title':'t'}", "2", "-1", "it must be 0" },
	};

	for (size_t i = 0; i < countof(cases); i++) {
		cr_expect_str_eq(verdict(cases[i].schema, cases[i].good), "", "%s", cases[i].schema);

		const char *message = verdict(cases[i].schema, cases[i].bad);
		cr_expect_str_eq(message, cases[i].message, "%s: %s", cases[i].schema, message);
	}
}

Test(schema, a_bad_schema_is_refused_with_its_place)
{
	static const char *const cases[][2] = {
		{ "{'$ref':'#'}", "schema.$ref is not a supported keyword" },
		{ "{'if then':true}", "schema.if then is not a supported keyword" },
		{ "{'anyOf':[true,{'format':'uri'}]}", "schema.anyOf[1].format is not a supported keyword" },
		{ "{'definitions':{'a':{'$id':'a'}}}", "schema.definitions.a.$id is not" },
		{ "{'items':[{'minItems':-1}]}", "schema.items[0].minItems must be an integer from 0" },
		{ "{'dependencies':{'a':[1]}}", "schema.dependencies.a must be a schema" },
		{ "{'not':[]}", "schema.not must be a schema" },
		{ "{'type':['string','int']}", "schema.type must be one or more of" },
		{ "{'multipleOf':0}", "above 0" },
		{ "{'oneOf':[]}", "not empty" },
		{ "{'$schema':'https://json-schema.org/draft/2020-12/schema'}", "draft-07" },
	};
	struct abx_error err;

	for (size_t i = 0; i < countof(cases); i++) {
		auto_json json_object *schema = written(cases[i][0]);

		cr_assert_eq(schema_check(schema, "schema", &err), -1, "%s", cases[i][0]);
		assert_error(&err, ABX_BAD_VALUE, cases[i][1]);
	}
}

/* before, then 0 to count - 1, each between open and close and followed by a comma, then after. */
static char *
series(const char *before, const char *open, size_t count, const char *close, const char *after)
{
	struct buf text = { 0 };

	buf_add_text(&text, before);
	for (size_t i = 0; i < count; i++)
		buf_printf(&text, "%s%zu%s,", open, i, close);
	buf_add_text(&text, after);
	return buf_take(&text);
}

Test(schema, unique_items_fits_the_allowance_at_the_size_of_the_largest_input)
{
	auto_free char *distinct = series("[", "[", 120000, "]", "[-1]]"),
		       *twice = series("[", "[", 120000, "]", "[0]]");

	cr_assert_str_eq(verdict("{'uniqueItems':true}", distinct), "");
	cr_assert_str_eq(verdict("{'uniqueItems':true}", twice), "it must not hold an item twice");
}

Test(schema, too_much_work_is_a_refusal_even_under_not)
{
	auto_free char *schema = series("{'not':{'items':{'anyOf':[", "{'const':'", 3000, "'}", "true]}}}");
	auto_free char *value = series("[", "", 100000, "", "0]");

	cr_assert_str_eq(verdict(schema, value), "it takes too much work to check against its schema");
}
