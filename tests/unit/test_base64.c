#include "epp/base64.h"
#include "tests/unit/support.h"

Test(base64, has_two_alphabets)
{
	auto_buf struct buf plain = { 0 }, url = { 0 };

	base64_add(&plain, SIZED("\xfb\xff"));
	base64url_add(&url, SIZED("\xfb\xff"));
	cr_expect_str_eq(buf_text(&plain), "+/8=");
	cr_expect_str_eq(buf_text(&url), "-_8");
	cr_expect_not(base64_parse(&plain, SIZED("-_8=")));
	cr_expect_not(base64url_parse(&url, SIZED("+/8")));
}

Test(base64, refuses_text_that_ends_inside_a_byte)
{
	auto_buf struct buf out = { 0 };

	cr_expect_not(base64_parse(&out, SIZED("YWJjZ")));
}

Test(base64, round_trips_every_length)
{
	for (size_t len = 1; len < 70; len++) {
		auto_buf struct buf bytes = { 0 }, plain = { 0 }, url = { 0 }, back = { 0 };

		add_random_bytes(&bytes, len);
		base64_add(&plain, bytes.data, len);
		base64url_add(&url, bytes.data, len);
		cr_assert(base64_parse(&back, plain.data, plain.len) && base64url_parse(&back, url.data, url.len));
		cr_assert_eq(back.len, 2 * len);
		cr_assert(memcmp(back.data, bytes.data, len) == 0 && memcmp(back.data + len, bytes.data, len) == 0);
	}
}

Test(base64, minds_each_character_wherever_it_stands)
{
	for (size_t at = 0; at < 12; at++) {
		for (const char *stray = "*\xff="; *stray != '\0'; stray++) {
			auto_buf struct buf out = { 0 };
			auto_free char *text =
			    xformat("%.*s%c%s", (int)at, "YWJjZGVmZ2hp", *stray, &"YWJjZGVmZ2hp"[at]);

			cr_expect_not(base64_parse(&out, text, strlen(text)), "%s", text);
		}

		auto_buf struct buf out = { 0 };
		auto_free char *text = xformat("%.*s\n%s", (int)at, "YWJjZGVmZ2hp", &"YWJjZGVmZ2hp"[at]);
		cr_expect(base64_parse(&out, text, strlen(text)) && streq(buf_text(&out), "abcdefghi"));
	}
}
