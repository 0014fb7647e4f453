#include "tests/unit/support.h"

Test(js, parse_refuses_all_but_one_whole_object)
{
	const char *bad[] = { "", "[]", "null", "1", "\"a\"", "{", "{} {}", "{}x", "{\"a\":1,}", "{a:1}", "{\"a\":01}",
		"{\"a\":\"\xff\"}", "{\"a\":1 /* b */}" };
	struct abx_error err;

	for (size_t i = 0; i < countof(bad); i++) {
		cr_assert_null(js_parse(bad[i], strlen(bad[i]), &err), "%s", bad[i]);
		cr_assert_eq(err.code, ABX_BAD_VALUE);
	}
	cr_assert_null(js_parse(SIZED("{}\0{}"), &err));
}

Test(js, parse_allows_space_around_the_object)
{
	auto_json json_object *value = parsed(" \r\n{\"a\": \"\\ud83d\\ude00/\"}\r\n");

	assert_json(value, "{\"a\":\"😀/\"}");
}

Test(js, parse_refuses_a_nul_in_a_name_only)
{
	auto_json json_object *value = parsed("{\"a\\\\u0000\":\"\\u0000\",\"b\":[\"\\\"\\u0000\"]}");
	struct abx_error err;

	cr_assert_eq(js_count(value), 2);
	cr_assert_null(js_parse(SIZED("{\"env\":{\"A\\u0000B\" : \"x\"}}"), &err));
	assert_error(&err, ABX_BAD_VALUE, "\"A\\u0000B\"");
}

static bool
parses_at_depth(int depth)
{
	auto_buf struct buf text = { 0 };
	struct abx_error err;

	for (int i = 1; i < depth; i++)
		buf_add_text(&text, "{\"a\":");
	buf_add_text(&text, "{");
	for (int i = 0; i < depth; i++)
		buf_add_text(&text, "}");

	auto_json json_object *value = js_parse(text.data, text.len, &err);
	return value != NULL;
}

Test(js, parse_bounds_the_depth)
{
	cr_expect(parses_at_depth(JS_DEPTH_MAX));
	cr_expect_not(parses_at_depth(JS_DEPTH_MAX + 1));
	cr_expect_not(parses_at_depth(100000));
}

Test(js, object_builds_each_kind_of_member)
{
	auto_json json_object *list = js_strings(JS_CHOICES("x"));
	auto_json json_object *value = js_object(JS_STR("text", "a\xff"), JS_STR("null", NULL), JS_INT("int", -1),
	    JS_OPTIONAL(JS_STR("left out", NULL)), JS_BOOL("flag", true), JS_REF("list", list));

	assert_json(value, "{\"text\":\"a\uFFFD\",\"null\":null,\"int\":-1,\"flag\":true,\"list\":[\"x\"]}");
	cr_expect(js_has(value, "null") && !js_has(value, "left out"));
}

Test(js, sorted_orders_keys_at_every_level_but_not_arrays)
{
	auto_json json_object *value = parsed("{\"b\":[2,{\"z\":null,\"Z\":1},1],\"a\":{\"y\":1,\"x\":2}}");
	auto_json json_object *sorted = js_sorted(value);

	assert_json(sorted, "{\"a\":{\"x\":2,\"y\":1},\"b\":[2,{\"Z\":1,\"z\":null},1]}");
}

Test(js, lookups_treat_another_type_as_absent)
{
	auto_json json_object *number = js_int(1);

	cr_expect(js_get(number, "a") == NULL && js_get(NULL, "a") == NULL && js_at(number, 0) == NULL);
	cr_expect(js_as_string(number) == NULL && js_count(number) == 0 && js_first_member(number).key == NULL);
	cr_expect_str_eq(js_as_text(number), "1");
}

Test(js, foreach_honours_continue_and_break)
{
	auto_json json_object *value = parsed("{\"a\":[\"x\",null,\"y\",\"stop\",\"z\"]}");
	auto_buf struct buf seen = { 0 };

	js_foreach (item, js_get(value, "a")) {
		if (item == NULL)
			continue;
		if (streq(js_as_string(item), "stop"))
			break;
		buf_add_text(&seen, js_as_string(item));
	}
	cr_assert_str_eq(buf_text(&seen), "xy");
}

Test(js, parse_keeps_nothing_of_the_text_before)
{
	struct abx_error err;

	cr_assert_null(js_parse(SIZED("{\"a\":[\"\\ud83d"), &err));

	auto_json json_object *value = parsed("{\"b\":\"\\u0041\"}");
	assert_json(value, "{\"b\":\"A\"}");
}

Test(js, write_gives_what_was_parsed)
{
	const char *text =
	    "{\"a\\n\":[[],{},null,true,\"\\u0000é/\\\"\",1.50,0,-9223372036854775808,9223372036854775807,"
	    "18446744073709551615],\"\":{\"b\":false}}";
	auto_json json_object *value = parsed(text);
	auto_buf struct buf out = { 0 };

	js_write(&out, value);
	cr_assert_str_eq(buf_text(&out), text);
}
