#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "epp/buf.h"
#include "epp/tar_reader.h"
#include "epp/tree.h"

/* A folder gets its mode and time last: it may be read-only, and filling it moves its time. */
struct folder {
	struct folder *next;
	char *path;
	mode_t mode;
	time_t mtime;
};

struct unpacker {
	struct tar_reader reader;
	int root;
	size_t limit;
	struct folder *folders;
	struct abx_error *err;
};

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
	const char *slash = strrchr(path, '/');
	auto_free char *parent = slash == NULL ? xstrdup(".") : xcheck(strndup(path, slash - path));

	*ret_name = slash == NULL ? path : slash + 1;
	return tree_make_beneath(root, parent, 0755);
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
	int status = draft_open(&draft, dir, archive_entry_perm(entry) & 0777);

	if (status == 0 && (status = tar_reader_save(&unpacker->reader, entry, draft.fd)) > 0)
		return -1;
	if (status < 0 || futimens(draft.fd, times) < 0 || draft_commit(&draft, name) < 0)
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
unpack_entry(struct archive_entry *entry, void *arg, struct abx_error *err)
{
	struct unpacker *unpacker = arg;
	auto_free char *path = clean_path(archive_entry_pathname(entry), err);
	auto_free char *link_target = NULL;
	const char *name;
	int status;

	if (path == NULL)
		return -1;
	if ((size_t)archive_file_count(unpacker->reader.archive) > unpacker->limit)
		return error_set(err, ABX_TOO_LARGE, "it has more than %zu entries", unpacker->limit);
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
		.reader = { xcheck(archive_read_new()), source, arg, .kind = "a whole, uncompressed tar archive" },
		.root = dir,
		.limit = entries,
		.err = err,
	};
	int status = tar_reader_run(&unpacker.reader, unpack_entry, &unpacker, err);

	finish_folders(&unpacker);
	return status;
}

int
tar_unpack(int dir, tar_source_fn *source, void *arg, struct abx_error *err)
{
	return tar_unpack_at_most(SIZE_MAX, dir, source, arg, err);
}
