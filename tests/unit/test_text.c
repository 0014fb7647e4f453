#include "epp/text.h"
#include "tests/unit/support.h"

#define FFFD "\xef\xbf\xbd"

/* Mostly the bytes at which UTF-8 and JSON have their edges. */
static void
add_awkward_text(struct buf *out, size_t pieces)
{
	static const char *const samples[] = { "a", "12345678", "\"", "\\", "\n", "\x1f", "\x7f", " ", "!", "#", "]",
		"é", "€", "😀", "\xc2\x85", "\u2028", "\u2029", "\u2027", "\xe2\x80", "\xf0\x9f", "\xed\xa0\x80",
		"\x80" };

	while (pieces-- > 0) {
		if (random_below(8) == 0)
			add_random_bytes(out, 1);
		else
			buf_add_text(out, samples[random_below(countof(samples))]);
	}
}

static void
assert_decodes_to_repaired(struct buf *escaped, struct buf *original)
{
	auto_free char *document = xformat("{\"s\":\"%s\"}", buf_text(escaped));
	auto_json json_object *object = parsed(document);
	auto_buf struct buf repaired = { 0 };
	struct abx_error err;
	struct js_bytes decoded;

	utf8_repair(&repaired, original->data, original->len);
	cr_assert(js_read(object, &err, JS_FIELD("s", &decoded, .required = true)) == 0 &&
		decoded.len == repaired.len && memcmp(decoded.data, repaired.data, repaired.len) == 0,
	    "%s", document);
}

Test(text, knows_the_edges_of_utf8)
{
	const char *good[] = { "", "plain ascii text", "\xc2\x80", "\xe0\xa0\x80", "\xed\x9f\xbf", "\xf4\x8f\xbf\xbf" };
	const char *bad[] = { "\x80", "\xc0\x80", "\xc1\xbf", "\xe0\x9f\xbf", "\xed\xa0\x80", "\xf0\x8f\xbf\xbf",
		"\xf4\x90\x80\x80", "\xf5\x80\x80\x80", "\xe2\x82", "1234567\xff" };

	for (size_t i = 0; i < countof(good); i++)
		cr_expect(utf8_valid(good[i], strlen(good[i])), "good[%zu]", i);
	for (size_t i = 0; i < countof(bad); i++)
		cr_expect_not(utf8_valid(bad[i], strlen(bad[i])), "bad[%zu]", i);
}

Test(text, repair_replaces_each_bad_byte_and_nothing_else)
{
	auto_buf struct buf out = { 0 };

	utf8_repair(&out, SIZED("é\xff-\xe2\x82-€\xc3"));
	cr_assert_str_eq(buf_text(&out), "é" FFFD "-" FFFD FFFD "-€" FFFD);
}

Test(text, unfinished_counts_only_a_started_character)
{
	cr_expect_eq(utf8_unfinished(SIZED("")), 0);
	cr_expect_eq(utf8_unfinished(SIZED("a😀")), 0);
	cr_expect_eq(utf8_unfinished(SIZED("a\xff")), 0);
	cr_expect_eq(utf8_unfinished(SIZED("a\xc3")), 1);
	cr_expect_eq(utf8_unfinished(SIZED("a\xf0\x9f\x98")), 3);
}

Test(text, escape_leaves_no_control_or_line_break)
{
	auto_buf struct buf out = { 0 };

	text_escape(&out, SIZED("\0\x1b\r\n\"\\\xc2\x85\u2028\u2029é"));
	cr_assert_str_eq(buf_text(&out), "\\u0000\\u001b\\r\\n\\\"\\\\\\u0085\\u2028\\u2029é");
}

Test(text, escape_agrees_with_the_parser_at_every_split)
{
	for (int round = 0; round < 200; round++) {
		auto_buf struct buf text = { 0 };

		add_awkward_text(&text, 1 + random_below(16));
		for (size_t split = 0; split <= text.len; split++) {
			auto_buf struct buf escaped = { 0 };
			size_t whole = split - utf8_unfinished(text.data, split);

			text_escape(&escaped, text.data, whole);
			text_escape(&escaped, text.data + whole, text.len - whole);
			assert_decodes_to_repaired(&escaped, &text);
		}
	}
}

Test(text, escape_agrees_with_the_parser_on_long_text)
{
	auto_buf struct buf text = { 0 }, escaped = { 0 };

	memset(buf_reserve(&text, 40000), 1, 40000); /* each of these grows sixfold */
	text.len = 40000;
	add_awkward_text(&text, 200000);
	text_escape(&escaped, text.data, text.len);
	assert_decodes_to_repaired(&escaped, &text);
}

Test(text, printable_drops_what_a_terminal_would_obey)
{
	auto_free char *text = text_printable(SIZED("\x1b[1;31mred\x1b[0m\a\0\x7f\xc2\x9b\r\né\t\xff\x1b["));

	cr_assert_str_eq(text, "red é " FFFD);
}

Test(text, to_int_takes_all_of_the_text_or_none)
{
	const char *bad[] = { "", " 1", "1 ", "1x", "1.0", "0x10", "9223372036854775808" };
	int64_t value;

	cr_expect(text_to_int("-042", &value) && value == -42);
	for (size_t i = 0; i < countof(bad); i++)
		cr_expect_not(text_to_int(bad[i], &value), "\"%s\"", bad[i]);
}

Test(text, to_bool_takes_any_case)
{
	bool value;

	cr_expect(text_to_bool("YES", &value) && value);
	cr_expect(text_to_bool("Off", &value) && !value);
	cr_expect_not(text_to_bool("2", &value));
}
