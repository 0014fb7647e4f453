#include <fcntl.h>
#include <sys/eventfd.h>

#include "tests/unit/support.h"

#define NOON_MS INT64_C(1791979200000) /* 2026-10-14 12:00 UTC */

Test(util, formats_times_in_utc)
{
	setenv("TZ", "XYZ-8", 1);
	cr_expect(streq(iso_time_format(NOON_MS + 7).text, "2026-10-14T12:00:00.007Z"));
	cr_expect(streq(iso_time_format(INT64_MAX).text, "9999-12-31T23:59:59.999Z"));
	cr_expect(streq(iso_time_format(INT64_MIN).text, "0000-01-01T00:00:00.000Z"));
	cr_expect(streq(iso_time_format(-1).text, "1969-12-31T23:59:59.999Z"));
}

Test(util, parses_times_in_any_zone)
{
	const char *noons[] = { "2026-10-14T12:00:00Z", "2026-10-14T12:00:00", "2026-10-14 12:00:00.000999+00:00",
		"2026-10-14T20:00:00+08:00", "2026-10-14T08:30:00.0-0330" };
	const char *bad[] = { "", "soon", "1791979200", "2026-13-01T00:00:00Z", "2026-10-14T12:00:00Zx" };
	int64_t ms;

	setenv("TZ", "XYZ-8", 1);
	for (size_t i = 0; i < countof(noons); i++)
		cr_expect(iso_time_parse(noons[i], &ms) && ms == NOON_MS, "%s", noons[i]);
	for (size_t i = 0; i < countof(bad); i++)
		cr_expect_not(iso_time_parse(bad[i], &ms), "%s", bad[i]);
}

Test(util, times_round_trip)
{
	for (int i = 0; i < 500; i++) {
		int64_t ms = (int64_t)(random_below(INT32_MAX) * 2000 + random_below(2000)), back;

		cr_assert(iso_time_parse(iso_time_format(ms).text, &back) && back == ms);
	}
}

Test(util, reading_a_file_stops_at_the_limit, .init = scratch_enter, .fini = scratch_leave)
{
	put_file("four", 0644, "1234");

	auto_free char *text = read_file_at(AT_FDCWD, "four", 4, NULL);
	cr_expect_str_eq(text, "1234");
	cr_expect(read_file_at(AT_FDCWD, "four", 3, NULL) == NULL && errno == EFBIG);
	cr_expect(read_file_at(AT_FDCWD, "/dev/zero", MIB, NULL) == NULL && errno == EFBIG);
}

Test(util, blocked_io_can_be_cancelled)
{
	auto_free char *bytes = xalloc(4 * MIB);
	int cancelled = eventfd(1, 0), ends[2];

	cr_assert_eq(pipe2(ends, O_NONBLOCK), 0);
	cr_expect(read_unless(ends[0], bytes, 1, cancelled) < 0 && errno == ECANCELED);
	cr_expect(write_all_unless(ends[1], bytes, 4 * MIB, cancelled) < 0 && errno == ECANCELED);
}
