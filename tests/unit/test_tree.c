#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "epp/tree.h"
#include "tests/unit/support.h"

TestSuite(tree, .init = scratch_enter_unprivileged, .fini = scratch_leave);

Test(tree, open_beneath_never_leaves_the_folder)
{
	put_file("secret", 0644, "");
	put_file("in/a/file", 0644, "");
	cr_assert(symlink("..", "in/up") == 0 && symlink("a", "in/near") == 0);

	auto_fd int dir = open("in", O_PATH), file = tree_open_beneath(dir, "a/file", O_RDONLY);
	cr_expect_geq(file, 0);
	for (const char *const *path = JS_CHOICES("../secret", "up/secret", "near/file", "/tmp"); *path != NULL; path++)
		cr_expect_lt(tree_open_beneath(dir, *path, O_RDONLY), 0, "%s", *path);
}

Test(tree, make_is_repeatable_but_stops_at_a_file)
{
	cr_assert(tree_make(AT_FDCWD, "a//b/c/", 0755) == 0 && tree_make(AT_FDCWD, "a/b", 0755) == 0);
	assert_names("a/b", "c");
	put_file("file", 0644, "");
	cr_expect(tree_make(AT_FDCWD, "file", 0755) < 0 && errno == EEXIST);
	cr_expect(tree_make(AT_FDCWD, "file/b", 0755) < 0 && errno == ENOTDIR);
}

Test(tree, remove_follows_no_symlink)
{
	put_file("kept/file", 0644, "");
	put_file("doomed/a/file", 0644, "");
	cr_assert(symlink("../../kept", "doomed/a/link") == 0 && symlink("kept", "link") == 0);
	cr_assert(tree_remove(AT_FDCWD, "doomed") == 0 && tree_remove(AT_FDCWD, "link") == 0);
	assert_names(".", "kept");
	assert_names("kept", "file");
	cr_expect(tree_remove(AT_FDCWD, "doomed") < 0 && errno == ENOENT);
}

Test(tree, remove_follows_no_symlink_before_a_final_slash)
{
	put_file("kept/file", 0644, "");
	cr_assert_eq(symlink("kept", "link"), 0);
	tree_remove(AT_FDCWD, "link/");
	assert_names("kept", "file");
}

Test(tree, remove_opens_locked_folders)
{
	put_file("a/b/c/file", 0, "");
	cr_assert(chmod("a/b/c", 0500) == 0 && chmod("a/b", 0) == 0 && chmod("a", 0400) == 0);
	cr_assert_eq(tree_remove(AT_FDCWD, "a"), 0, "%s", strerror(errno));
	assert_names(".", "");
}

Test(tree, remove_needs_few_descriptors_at_any_depth)
{
	int dir = open(".", O_PATH);

	for (int depth = 0; depth < 5000; depth++) {
		auto_fd int parent = dir;

		dir = mkdirat(parent, "deep", 0700) == 0 ? openat(parent, "deep", O_PATH) : -1;
	}
	cr_assert_geq(dir, 0);
	close(dir);
	cr_assert_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 64, 64 }), 0);
	cr_assert_eq(tree_remove(AT_FDCWD, "deep"), 0, "%s", strerror(errno));
	assert_names(".", "");
}

Test(tree, a_draft_appears_whole_or_not_at_all)
{
	struct draft draft = DRAFT_NONE;
	struct stat st;

	put_file("file", 0644, "old");
	cr_assert(draft_open(&draft, AT_FDCWD, 0644) == 0 && write_all(draft.fd, SIZED("half")) == 0);
	draft_abandon(&draft);
	assert_file("file", "old");

	cr_assert_eq(draft_write(AT_FDCWD, "file", 0660, "new"), 0);
	assert_file("file", "new");
	cr_assert(stat("file", &st) == 0 && (st.st_mode & 0777) == 0660);
	assert_names(".", "file");
}
