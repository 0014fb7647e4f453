#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "epp/buf.h"
#include "epp/tar.h"
#include "epp/tree.h"

#define PARENT_FLAGS (O_PATH | O_DIRECTORY)

/* A folder gets its mode and time last: it may be read-only, and filling it moves its time. */
struct folder {
	struct folder *next;
	char *path;
	mode_t mode;
	time_t mtime;
};

struct unpacker {
	struct archive *archive;
	int root;
	struct folder *folders;
	tar_source_fn *source;
	void *arg;
	struct abx_error *err;
	bool source_ended, source_failed;
};

static la_ssize_t
receive_block(struct archive *, void *arg, const void **ret_bytes)
{
	struct unpacker *unpacker = arg;

	if (unpacker->source_ended || unpacker->source_failed)
		return unpacker->source_failed ? -1 : 0;

	ssize_t len = unpacker->source(ret_bytes, unpacker->arg, unpacker->err);
	unpacker->source_ended = len == 0;
	unpacker->source_failed = len < 0;
	return len;
}

static int
archive_failed(struct unpacker *unpacker)
{
	const char *cause = archive_error_string(unpacker->archive);

	if (unpacker->source_failed)
		return -1;
	return error_set(unpacker->err, ABX_BAD_VALUE, "not a whole, uncompressed tar archive: %s",
	    cause != NULL ? cause : "it is damaged");
}

/* The path without empty and "." parts, or NULL if it could lead out. */
static char *
clean_path(const char *path, struct abx_error *err)
{
	auto_buf struct buf clean = { 0 };
	bool leads_out = path == NULL || path[0] == '/';

	for (const char *part = path; !leads_out && *part != '\0'; part += strspn(part, "/")) {
		size_t len = strcspn(part, "/");

		leads_out = len == 2 && has_prefix(part, "..");
		if (len > 1 || part[0] != '.')
			buf_printf(&clean, "%s%.*s", clean.len > 0 ? "/" : "", (int)len, part);
		part += len;
	}
	if (!leads_out)
		return buf_take(&clean);
	error_set(err, ABX_BAD_VALUE, "the archive's entry %s leads out of its folder", path != NULL ? path : "");
	return NULL;
}

/* Open the folder that holds path, making it if need be, and point *ret_name at the last part. */
static int
open_parent(int root, const char *path, const char **ret_name)
{
	const char *slash = strrchr(path, '/'), *name;
	auto_free char *parent = slash == NULL ? xstrdup(".") : xcheck(strndup(path, slash - path));
	int fd = tree_open_beneath(root, parent, PARENT_FLAGS);

	*ret_name = slash == NULL ? path : slash + 1;
	if (fd >= 0 || errno != ENOENT || slash == NULL)
		return fd;

	auto_fd int grandparent = open_parent(root, parent, &name);
	if (grandparent < 0 || mkdirat(grandparent, name, 0755) < 0)
		return -1;
	return tree_open_beneath(grandparent, name, PARENT_FLAGS);
}

static int
make_folder(struct unpacker *unpacker, struct archive_entry *entry, int dir, const char *name, const char *path)
{
	if (mkdirat(dir, name, 0700) < 0) {
		auto_fd int existing = errno == EEXIST ? tree_open_beneath(dir, name, O_RDONLY | O_DIRECTORY) : -1;

		if (existing < 0)
			return -1;
		fchmod(existing, (archive_entry_perm(entry) & 0777) | 0700);
	}

	struct folder *folder = xalloc(sizeof(*folder));
	*folder = (struct folder){ unpacker->folders, xstrdup(path), archive_entry_perm(entry) & 0777,
		archive_entry_mtime(entry) };
	unpacker->folders = folder;
	return 0;
}

static int
make_symlink(int dir, const char *name, const char *target)
{
	if (unlinkat(dir, name, 0) < 0 && errno != ENOENT)
		return -1;
	return symlinkat(target != NULL ? target : "", dir, name);
}

static int
make_hard_link(struct unpacker *unpacker, int dir, const char *name, const char *target)
{
	const char *target_name;
	auto_fd int target_dir = open_parent(unpacker->root, target, &target_name);

	if (target_dir < 0 || (unlinkat(dir, name, 0) < 0 && errno != ENOENT))
		return -1;
	return linkat(target_dir, target_name, dir, name, 0);
}

static int
make_file(struct unpacker *unpacker, struct archive_entry *entry, int dir, const char *name, const char *path)
{
	auto_draft struct draft draft = DRAFT_NONE;
	struct timespec times[2] = { { .tv_nsec = UTIME_OMIT }, { .tv_sec = archive_entry_mtime(entry) } };
	const void *bytes;
	size_t len;
	la_int64_t offset, end = 0;
	int status;

	if (draft_open(&draft, dir, archive_entry_perm(entry) & 0777) < 0)
		return error_file(unpacker->err, "cannot write %s", path);
	while ((status = archive_read_data_block(unpacker->archive, &bytes, &len, &offset)) == ARCHIVE_OK) {
		if ((offset != end && lseek(draft.fd, offset, SEEK_SET) < 0) || write_all(draft.fd, bytes, len) < 0)
			return error_file(unpacker->err, "cannot write %s", path);
		end = offset + (la_int64_t)len;
	}
	if (status != ARCHIVE_EOF)
		return archive_failed(unpacker);

	/* A sparse file may end in a hole. */
	if ((end < archive_entry_size(entry) && ftruncate(draft.fd, archive_entry_size(entry)) < 0) ||
	    futimens(draft.fd, times) < 0 || draft_commit(&draft, name) < 0)
		return error_file(unpacker->err, "cannot write %s", path);
	return 0;
}

static int
write_failed(const char *path, struct abx_error *err)
{
	if (errno == ELOOP || errno == ENOTDIR)
		return error_set(
		    err, ABX_BAD_VALUE, "cannot write %s: a symlink or a file is where a folder should be", path);
	return error_file(err, "cannot write %s", path);
}

static int
relay_failure(struct unpacker *unpacker, struct archive_entry *entry)
{
	char message[sizeof(unpacker->err->msg)];
	la_ssize_t len = archive_read_data(unpacker->archive, message, sizeof(message));
	bool forbidden =
	    archive_entry_gname(entry) != NULL && streq(archive_entry_gname(entry), error_kinds[ABX_PERMISSION].code);

	return error_set(
	    unpacker->err, forbidden ? ABX_PERMISSION : ABX_BAD_PATH, "%.*s", len > 0 ? (int)len : 0, message);
}

static int
unpack_entry(struct unpacker *unpacker, struct archive_entry *entry)
{
	struct abx_error *err = unpacker->err;
	auto_free char *path = clean_path(archive_entry_pathname(entry), err);
	auto_free char *link_target = NULL;
	const char *name;
	int status;

	if (path == NULL)
		return -1;
	if (archive_entry_uname(entry) != NULL && streq(archive_entry_uname(entry), TAR_FAILURE_OWNER))
		return relay_failure(unpacker, entry);
	if (path[0] == '\0')
		return 0; /* the folder itself, which keeps its own mode */
	if (archive_entry_hardlink(entry) != NULL &&
	    (link_target = clean_path(archive_entry_hardlink(entry), err)) == NULL)
		return -1;

	auto_fd int dir = open_parent(unpacker->root, path, &name);
	if (dir < 0)
		status = -1;
	else if (link_target != NULL)
		status = streq(link_target, path) ? 0 : make_hard_link(unpacker, dir, name, link_target);
	else if (archive_entry_filetype(entry) == AE_IFDIR)
		status = make_folder(unpacker, entry, dir, name, path);
	else if (archive_entry_filetype(entry) == AE_IFLNK)
		status = make_symlink(dir, name, archive_entry_symlink(entry));
	else if (archive_entry_filetype(entry) == AE_IFREG)
		return make_file(unpacker, entry, dir, name, path);
	else
		return error_set(err, ABX_BAD_VALUE, "the archive's entry %s is not a file, folder or link", path);
	return status < 0 ? write_failed(path, err) : 0;
}

static int
unpack_entries(struct unpacker *unpacker, size_t limit)
{
	struct archive_entry *entry;
	const void *padding;
	int status;

	if (archive_read_open(unpacker->archive, unpacker, NULL, receive_block, NULL) != ARCHIVE_OK)
		return archive_failed(unpacker);
	/* A warning is about a name that the locale cannot spell; its bytes are kept. */
	while ((status = archive_read_next_header(unpacker->archive, &entry)) == ARCHIVE_OK || status == ARCHIVE_WARN) {
		if ((size_t)archive_file_count(unpacker->archive) > limit)
			return error_set(unpacker->err, ABX_TOO_LARGE, "it has more than %zu entries", limit);
		if (unpack_entry(unpacker, entry) < 0)
			return -1;
	}
	if (status != ARCHIVE_EOF)
		return archive_failed(unpacker);
	/* libarchive also takes a stream that stops between two entries for a whole one. */
	if (archive_filter_bytes(unpacker->archive, 0) == archive_read_header_position(unpacker->archive) &&
	    !unpacker->source_failed)
		return error_set(
		    unpacker->err, ABX_BAD_VALUE, "not a whole, uncompressed tar archive: its end mark is missing");
	while (receive_block(NULL, unpacker, &padding) > 0)
		continue;
	return unpacker->source_failed ? -1 : 0;
}

static void
finish_folders(struct unpacker *unpacker)
{
	while (unpacker->folders != NULL) {
		auto_free struct folder *folder = unpacker->folders;
		auto_free char *path = folder->path;
		auto_fd int fd = tree_open_beneath(unpacker->root, path, O_RDONLY | O_DIRECTORY);

		unpacker->folders = folder->next;
		/* This fails only for a folder that was there before and is someone else's, which is left as it is. */
		if (fd >= 0 && fchmod(fd, folder->mode) == 0)
			futimens(fd, (struct timespec[]){ { .tv_nsec = UTIME_OMIT }, { .tv_sec = folder->mtime } });
	}
}

int
tar_unpack_at_most(size_t entries, int dir, tar_source_fn *source, void *arg, struct abx_error *err)
{
	struct unpacker unpacker = {
		.archive = xcheck(archive_read_new()), .root = dir, .source = source, .arg = arg, .err = err
	};

	archive_read_support_format_tar(unpacker.archive);

	int status = unpack_entries(&unpacker, entries);
	finish_folders(&unpacker);
	archive_read_free(unpacker.archive);
	return status;
}

int
tar_unpack(int dir, tar_source_fn *source, void *arg, struct abx_error *err)
{
	return tar_unpack_at_most(SIZE_MAX, dir, source, arg, err);
}
