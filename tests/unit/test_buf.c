#include "tests/unit/support.h"

Test(buf, adds_drops_and_hands_over)
{
	struct buf buf = { 0 };

	cr_assert_str_eq(buf_text(&buf), "");
	buf_add_text(&buf, "abc");
	buf_printf(&buf, "%03d", 7);
	buf_drop_front(&buf, 2);

	auto_free char *text = buf_take(&buf);
	cr_assert_str_eq(text, "c007");
	cr_assert(buf.data == NULL && buf.len == 0);
}

Test(buf, lines_are_the_same_however_the_stream_is_cut)
{
	auto_buf struct buf stream = { 0 }, joined = { 0 };
	struct lines lines = { 0 };
	size_t len, step;

	add_random_bytes(&stream, 100000);
	buf_add_text(&stream, "\n\nunfinished");
	for (size_t at = 0; at < stream.len; at += step) {
		step = min_size(random_below(700), stream.len - at);
		buf_add(&lines.pending, stream.data + at, step);
		for (const char *line; (line = lines_next(&lines, &len)) != NULL;) {
			cr_assert(line[len] == '\0' && memchr(line, '\n', len) == NULL);
			buf_add(&joined, line, len);
			buf_add_text(&joined, "\n");
		}
	}
	cr_assert_str_eq(buf_text(&lines.pending), "unfinished");
	cr_assert(
	    joined.len == stream.len - lines.pending.len && memcmp(buf_text(&joined), stream.data, joined.len) == 0);
	buf_release(&lines.pending);
}

Test(buf, lines_give_back_the_memory_of_a_long_line)
{
	struct lines lines = { 0 };
	size_t len;

	memset(buf_reserve(&lines.pending, 4 * MIB), 'x', 4 * MIB);
	lines.pending.len = 4 * MIB;
	buf_add_text(&lines.pending, "\n");
	cr_assert(lines_next(&lines, &len) != NULL && len == 4 * MIB);
	cr_assert_null(lines_next(&lines, &len));
	cr_assert_lt(lines.pending.capacity, MIB);
}

Test(buf, strv_stays_null_ended_and_sorts)
{
	auto_strv struct strv strv = { 0 };

	for (int i = 99; i >= 0; i--) {
		strv_push(&strv, xformat("%02d", i));
		cr_assert_null(strv.items[strv.count]);
	}
	strv_sort(&strv);
	cr_assert(streq(strv.items[0], "00") && streq(strv.items[99], "99"));
}
