#include "tests/unit/support.h"

struct sample {
	const char *name, *color;
	struct js_bytes data;
	int64_t count, floor;
	double ratio;
	bool flag;
	json_object *args, *env;
};

static int
read_sample(json_object *object, bool from_text, struct sample *s, struct abx_error *err)
{
	return js_read_fields(object,
	    JS_FIELDS(JS_FIELD("color", &s->color, .choices = JS_CHOICES("red", "blue")), JS_FIELD("data", &s->data),
		JS_FIELD("count", &s->count, .max = 10), JS_FIELD("floor", &s->floor, .min = 1),
		JS_FIELD("ratio", &s->ratio), JS_FIELD("flag", &s->flag),
		JS_FIELD("args", &s->args, .shape = JS_STRINGS), JS_FIELD("env", &s->env, .shape = JS_ENVIRONMENT),
		JS_FIELD("name", &s->name, .required = true)),
	    from_text, err);
}

Test(js_read, stores_what_is_there_and_leaves_the_rest)
{
	auto_json json_object *object =
	    parsed("{\"name\":\"n\",\"data\":\"a\\u0000b\",\"count\":10.0,\"floor\":null,\"ratio\":2,\"other\":1}");
	struct sample s = { .floor = 7, .flag = true };
	struct abx_error err;

	cr_assert_eq(read_sample(object, false, &s, &err), 0, "%s", err.msg);
	cr_expect(streq(s.name, "n") && s.data.len == 3 && s.count == 10 && s.ratio == 2);
	cr_expect(s.floor == 7 && s.flag);
}

Test(js_read, names_the_bad_field)
{
	const char *cases[][2] = {
		{ "{}", "\"name\" is required" },
		{ "{\"name\":null}", "\"name\" is required" },
		{ "{\"name\":\"\"}", "\"name\" must not be empty" },
		{ "{\"name\":1}", "\"name\" must be a string" },
		{ "{\"name\":\"a\\u0000\"}", "\"name\" must not hold a NUL" },
		{ "{\"color\":\"green\"}", "\"color\" must be one of red, blue" },
		{ "{\"count\":11}", "\"count\" must be from 0 to 10" },
		{ "{\"count\":-1}", "\"count\" must be from 0 to 10" },
		{ "{\"count\":18446744073709551617}", "\"count\"" },
		{ "{\"count\":1.5}", "\"count\" must be an integer" },
		{ "{\"count\":1e300}", "\"count\" must be an integer" },
		{ "{\"count\":\"1\"}", "\"count\" must be an integer" },
		{ "{\"count\":true}", "\"count\" must be an integer" },
		{ "{\"floor\":0}", "\"floor\" must be at least 1" },
		{ "{\"ratio\":1e999}", "\"ratio\" must be a number" },
		{ "{\"flag\":1}", "\"flag\" must be true or false" },
		{ "{\"args\":{}}", "\"args\" must be an array" },
		{ "{\"args\":[\"a\",null]}", "\"args[1]\" must be a string" },
		{ "{\"env\":[]}", "\"env\" must be an object" },
		{ "{\"env\":{\"A\":\"\\u0000\"}}", "\"env.A\" must not hold a NUL" },
		{ "{\"env\":{\"A=B\":\"\"}}", "\"env.A=B\" is not a variable's name" },
	};
	struct abx_error err;
	struct sample s;

	for (size_t i = 0; i < countof(cases); i++) {
		auto_json json_object *object = parsed(cases[i][0]);

		cr_assert_eq(read_sample(object, false, &s, &err), -1, "%s", cases[i][0]);
		assert_error(&err, ABX_BAD_VALUE, cases[i][1]);
	}
}

Test(js_read, text_stands_for_numbers_and_booleans_on_request)
{
	auto_json json_object *object = parsed("{\"name\":\"n\",\"count\":\"3\",\"ratio\":\"0.5\",\"flag\":\"on\"}");
	struct sample s = { 0 };
	struct abx_error err;

	cr_assert_eq(read_sample(object, true, &s, &err), 0, "%s", err.msg);
	cr_expect(s.count == 3 && s.ratio == 0.5 && s.flag);

	js_set(object, JS_STR("ratio", "nan"));
	cr_assert_eq(read_sample(object, true, &s, &err), -1);
	assert_error(&err, ABX_BAD_VALUE, "\"ratio\"");
}
