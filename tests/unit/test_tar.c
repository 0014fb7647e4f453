#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "epp/tar.h"
#include "epp/tree.h"
#include "tests/unit/support.h"

TestSuite(tar, .init = scratch_enter_unprivileged, .fini = scratch_leave);

static struct abx_error err;

static int
collect(const void *bytes, size_t len, void *arg, struct abx_error *)
{
	buf_add(arg, bytes, len);
	return 0;
}

static ssize_t
give_in_pieces(const void **ret_bytes, void *arg, struct abx_error *)
{
	struct js_bytes *rest = arg;
	size_t len = min_size(rest->len, 1 + random_below(3000));

	*ret_bytes = rest->data;
	*rest = (struct js_bytes){ rest->data + len, rest->len - len };
	return (ssize_t)len;
}

static int
pack(const char *folder, struct buf *archive)
{
	auto_fd int dir = open(folder, O_RDONLY);

	return tar_pack(dir, collect, archive, &err);
}

static int
unpack(const struct buf *archive, size_t len)
{
	auto_fd int dir = tree_make(AT_FDCWD, "out", 0755) == 0 ? open("out", O_RDONLY) : -1;

	return tar_unpack(dir, give_in_pieces, &(struct js_bytes){ archive->data, len }, &err);
}

struct member {
	const char *path;
	mode_t mode;
	const char *target; /* of a symlink, or else of a hard link */
};

/* Unpack an archive that tar_pack would never make. */
static int
unpack_forged(const struct member *members)
{
	auto_buf struct buf bytes = { 0 };
	struct archive *archive = archive_write_new();
	struct archive_entry *entry = archive_entry_new();

	archive_write_set_format_pax(archive);
	archive_write_open_memory(archive, buf_reserve(&bytes, MIB), MIB, &bytes.len);
	for (; members->path != NULL; members++) {
		archive_entry_set_pathname(archive_entry_clear(entry), members->path);
		archive_entry_set_mode(entry, members->mode);
		if (members->target != NULL)
			(S_ISLNK(members->mode) ? archive_entry_set_symlink : archive_entry_set_hardlink)(
			    entry, members->target);
		cr_assert_eq(archive_write_header(archive, entry), ARCHIVE_OK);
	}
	archive_write_free(archive);
	archive_entry_free(entry);
	return unpack(&bytes, bytes.len);
}

static struct stat
stat_of(const char *path)
{
	struct stat st;

	cr_assert_eq(lstat(path, &st), 0, "%s", path);
	return st;
}

Test(tar, keeps_content_modes_times_and_symlinks)
{
	auto_buf struct buf archive = { 0 };
	struct timespec then[] = { { .tv_sec = 1000 }, { .tv_sec = 1000 } };

	put_file("in/locked/run", 0750, "text");
	cr_assert(symlink("/nowhere", "in/link") == 0 && mkfifo("in/pipe", 0600) == 0 && mkdir("in/empty", 0700) == 0);
	cr_assert(utimensat(AT_FDCWD, "in/locked", then, 0) == 0 && chmod("in/locked", 0555) == 0);

	cr_assert(pack("in", &archive) == 0 && unpack(&archive, archive.len) == 0, "%s", err.msg);
	assert_names("out", "empty link locked");
	assert_file("out/locked/run", "text");
	cr_expect_eq(stat_of("out/locked/run").st_mode, S_IFREG | 0750);
	cr_expect(stat_of("out/locked").st_mode == (S_IFDIR | 0555) && stat_of("out/locked").st_mtime == 1000);
	cr_expect(S_ISLNK(stat_of("out/link").st_mode));
	cr_expect_eq(unpack(&archive, archive.len), 0, "over its own result: %s", err.msg);
}

Test(tar, random_trees_round_trip)
{
	const char *parts[] = { "a", "b c", "é", "\xff\n", "-", "..." };
	auto_buf struct buf first = { 0 }, second = { 0 };

	for (int i = 0; i < 100; i++) {
		auto_buf struct buf path = { 0 };
		auto_free char *content = xformat("%*d", (int)random_below(i % 10 == 0 ? 300000 : 1100), i);

		buf_add_text(&path, "in");
		for (size_t depth = random_below(4); depth > 0; depth--)
			buf_printf(&path, "/%s", parts[random_below(countof(parts))]);
		buf_printf(&path, "/%0*d", (int)random_below(255), i);
		put_file(buf_text(&path), 0400 | random_below(0400), content);
	}
	cr_assert(
	    pack("in", &first) == 0 && unpack(&first, first.len) == 0 && pack("out", &second) == 0, "%s", err.msg);
	cr_assert(first.len > MIB && first.len == second.len && memcmp(first.data, second.data, first.len) == 0);
}

Test(tar, hostile_archives_change_nothing_outside)
{
	auto_free char *here = get_current_dir_name();
	auto_free char *absolute = xformat("%s/outside/new", here);
	const mode_t file = S_IFREG | 0644, link = S_IFLNK | 0777;
	const struct member attacks[][3] = {
		{ { "../outside/new", file, NULL } },
		{ { "a/../../outside/new", file, NULL } },
		{ { absolute, file, NULL } },
		{ { "link", link, "../outside" }, { "link/new", file, NULL } },
		{ { "link", link, "../outside" }, { "link/sub/new", file, NULL } },
		{ { "link", link, "../outside" }, { "link", S_IFDIR | 0700, NULL } },
		{ { "link", link, "../outside" }, { "hard", file, "link/secret" } },
		{ { "hard", file, "../outside/secret" } },
		{ { "device", S_IFCHR | 0666, NULL } },
	};

	put_file("outside/secret", 0644, "secret");
	for (size_t i = 0; i < countof(attacks); i++) {
		cr_assert_eq(unpack_forged(attacks[i]), -1, "attack %zu", i);
		cr_assert_eq(err.code, ABX_BAD_VALUE, "attack %zu: %s", i, err.msg);
		assert_names("outside", "secret");
		cr_assert(stat_of("outside/secret").st_nlink == 1 && stat_of("outside").st_mode == (S_IFDIR | 0755));
	}
}

Test(tar, a_file_replaces_a_symlink_and_loses_its_set_id_bits)
{
	const struct member members[] = { { "x", S_IFLNK | 0777, "../secret" }, { "x", S_IFREG | 06755, NULL }, { 0 } };

	put_file("secret", 0644, "secret");
	cr_assert_eq(unpack_forged(members), 0, "%s", err.msg);
	assert_file("secret", "secret");
	cr_assert_eq(stat_of("out/x").st_mode, S_IFREG | 0755);
}

Test(tar, a_cut_archive_leaves_the_old_file)
{
	auto_buf struct buf archive = { 0 };
	auto_free char *content = xformat("%5000s", "new");

	put_file("in/file", 0644, content);
	put_file("out/file", 0644, "old");
	cr_assert_eq(pack("in", &archive), 0);
	for (size_t len = 100; len < 5500; len += 206) {
		cr_assert_eq(unpack(&archive, len), -1, "cut at %zu", len);
		assert_names("out", "file");
		assert_file("out/file", "old");
	}
}

Test(tar, an_unreadable_file_fails_the_pack)
{
	auto_buf struct buf archive = { 0 };

	put_file("in/a/locked", 0, "");
	cr_assert_eq(pack("in", &archive), -1);
	assert_error(&err, ABX_PERMISSION, "a/locked");
}
