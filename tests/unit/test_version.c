#include "engine/manifest/version.h"
#include "tests/unit/support.h"

Test(version, starts_with_a_number)
{
	cr_expect(version_valid("1") && version_valid("v1.2.3") && version_valid("0.4.0a6"));
	cr_expect_not(version_valid("") || version_valid("latest") || version_valid(".1"));
}

Test(version, meets_requirements)
{
	const struct {
		const char *version, *spec;
		int verdict;
	} cases[] = {
		{ "0.6.0", "", 1 },
		{ "0.6.0", ">=0.3, <2", 1 },
		{ "0.6.0", ">=0.3,<0.6", 0 },
		{ "0.10.0", ">0.9", 1 },
		{ "0.6.0", "==0.6", 1 },
		{ "0.6.0", "!=0.6", 0 },
		{ "0.6.0", "<= 0.6.0", 1 },
		{ "0.6.3", "~=0.6.1", 1 },
		{ "0.7.0", "~=0.6.1", 0 },
		{ "1.0-rc1", ">=1.0", 0 },
		{ "0.6.0", "0.6.0", -1 },
		{ "0.6.0", ">=new", -1 },
	};

	for (size_t i = 0; i < countof(cases); i++)
		cr_expect_eq(version_satisfies(cases[i].version, cases[i].spec), cases[i].verdict, "%s against %s",
		    cases[i].version, cases[i].spec);
}
