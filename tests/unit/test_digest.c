#include <sys/stat.h>

#include "engine/store/digest.h"
#include "tests/unit/support.h"

#define KNOWN_DIGEST "80edd848af2cbd1022d8e36afe196558c73f67db286495e02b8289ec9faacee3"

/* Whole paths are sorted, so a.txt comes before a/run although the folder a comes before a.txt. */
static void
make_known_tree(void)
{
	scratch_enter();
	put_file("a.txt", 0644, "a");
	put_file("a/run", 0755, "");
}

TestSuite(digest, .init = make_known_tree, .fini = scratch_leave);

static bool
has_known_digest(void)
{
	struct abx_error err;
	struct digest digest;

	cr_assert_eq(digest_tree(".", &digest, &err), 0, "%s", err.msg);
	return streq(digest.hex, KNOWN_DIGEST);
}

Test(digest, matches_the_known_vector)
{
	cr_assert(has_known_digest());
}

Test(digest, skips_state_at_the_top_only)
{
	put_file(RECEIPT_NAME, 0644, "{}");
	put_file(".git/HEAD", 0644, "");
	put_file("data/log", 0644, "");
	cr_assert(has_known_digest());
	put_file("a/data/log", 0644, "");
	cr_assert_not(has_known_digest());
}

Test(digest, sees_the_execute_bit)
{
	cr_assert_eq(chmod("a/run", 0644), 0);
	cr_assert_not(has_known_digest());
}

Test(digest, refuses_a_symlink)
{
	struct abx_error err;
	struct digest digest;

	cr_assert_eq(symlink("run", "a/link"), 0);
	cr_assert_eq(digest_tree(".", &digest, &err), -1);
	assert_error(&err, ABX_INTEGRITY, "a/link");
}
