#include "tests/unit/support.h"

Test(error, every_kind_is_whole_and_found_by_its_type)
{
	for (enum abx_code code = 0, found; code < ABX_CODE_COUNT; code++) {
		const struct error_kind *kind = &error_kinds[code];

		cr_assert(is_set(kind->code) && is_set(kind->suggestion) && kind->http_status >= 400, "code %d", code);
		cr_assert(error_lookup(kind->type, &found) && found == (code == ABX_BAD_PATH ? ABX_FILE : code), "%s",
		    kind->type);
	}
}

Test(error, wrapping_keeps_the_code_and_the_suggestion)
{
	struct abx_error err;

	error_set(&err, ABX_QUOTA, "full");
	error_suggest(&err, "Wait.");
	error_wrap(&err, "server %d", 7);
	assert_error(&err, ABX_QUOTA, "server 7: full");
	cr_assert_str_eq(error_suggestion(&err), "Wait.");

	error_recode(&err, ABX_CONFIG, "start");
	cr_assert_str_eq(error_suggestion(&err), error_kinds[ABX_CONFIG].suggestion);
}

Test(error, a_long_path_gives_way_to_the_cause)
{
	struct abx_error err;

	errno = EROFS;
	error_file(&err, "%5000s", "path");
	assert_error(&err, ABX_PERMISSION, strerror(EROFS));
}
