#include "plugins/local/unpack.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "epp/js.h"
#include "epp/tar_reader.h"
#include "epp/tree.h"
#include "plugins/local/ids.h"

#define WHITEOUT ".wh."
#define OPAQUE WHITEOUT WHITEOUT ".opq"
#define NOBODY 65534

struct unpacker {
	struct unpacking *job;
	struct tar_reader reader;
	struct archive_entry *entry;
	json_object *made; /* the set of a layer's own paths, which its whiteouts spare */
};

int
unpack_make_folder(int root, const char *path)
{
	int fd = tree_open_in_root(root, is_set(path) ? path : ".", O_RDONLY | O_DIRECTORY);
	const char *slash = strrchr(path, '/'), *name = slash != NULL ? slash + 1 : path;

	if (fd >= 0 || errno != ENOENT || !is_set(path))
		return fd;

	auto_free char *above = xcheck(strndup(path, slash != NULL ? (size_t)(slash - path) : 0));
	auto_fd int parent = unpack_make_folder(root, above);
	if (parent < 0 || (is_set(name) && mkdirat(parent, name, 0755) < 0 && errno != EEXIST))
		return -1;
	return tree_open_in_root(root, path, O_RDONLY | O_DIRECTORY);
}

/* "/a/b" with no empty, "." or ".." part, and "" for the root. */
static char *
clean_path(const char *path)
{
	struct buf clean = { 0 };

	for (size_t len; path != NULL && *(path += strspn(path, "/")) != '\0'; path += len) {
		const char *last = strrchr(buf_text(&clean), '/');

		len = strcspn(path, "/");
		if (len == 2 && has_prefix(path, ".."))
			clean.len = last != NULL ? (size_t)(last - clean.data) : 0;
		else if (len > 1 || path[0] != '.')
			buf_printf(&clean, "/%.*s", (int)len, path);
	}
	return buf_take(&clean);
}

static char *
folder_of(const char *path)
{
	return xcheck(strndup(path, strrchr(path, '/') - path));
}

static void
note_made(struct unpacker *unpacker, const char *path)
{
	auto_free char *rest = xstrdup(path);

	for (; is_set(rest) && !js_has(unpacker->made, rest); *strrchr(rest, '/') = '\0')
		js_set(unpacker->made, JS_NULL(rest));
}

static int hide_within(struct unpacker *unpacker, int dir, const char *folder);

/* Remove what the layers below have put at folder/name. */
static int
hide(struct unpacker *unpacker, int dir, const char *folder, const char *name)
{
	auto_free char *path = xformat("%s/%s", folder, name);

	if (!is_set(name) || streq(name, ".") || streq(name, ".."))
		return 0;
	if (!js_has(unpacker->made, path))
		return tree_remove(dir, name) < 0 && errno != ENOENT ? -1 : 0;

	auto_fd int inside = tree_open_beneath(dir, name, O_RDONLY | O_DIRECTORY);
	return inside < 0 ? 0 : hide_within(unpacker, inside, path);
}

static int
hide_within(struct unpacker *unpacker, int dir, const char *folder)
{
	auto_strv struct strv names = { 0 };
	int status = strv_list_folder(&names, dir, ".");

	for (size_t i = 0; status == 0 && i < names.count; i++)
		status = hide(unpacker, dir, folder, names.items[i]);
	return status;
}

static id_t
mapped(la_int64_t id)
{
	return id >= 0 && id < IDS_COUNT ? (id_t)id : NOBODY;
}

/* name is what this entry has just made, so it is a symlink only if the entry is one. */
static int
set_identity(struct unpacker *unpacker, int dir, const char *name)
{
	struct archive_entry *entry = unpacker->entry;
	struct timespec time = { archive_entry_mtime(entry), archive_entry_mtime_nsec(entry) };

	if (unpacker->job->keeps_owners &&
	    fchownat(
		dir, name, mapped(archive_entry_uid(entry)), mapped(archive_entry_gid(entry)), AT_SYMLINK_NOFOLLOW) < 0)
		return -1;
	if (archive_entry_filetype(entry) != AE_IFLNK && fchmodat(dir, name, archive_entry_perm(entry), 0) < 0)
		return -1;
	return utimensat(dir, name, (struct timespec[]){ time, time }, AT_SYMLINK_NOFOLLOW);
}

static int
make_hard_link(struct unpacker *unpacker, int dir, const char *name, const char *path)
{
	auto_free char *target = clean_path(archive_entry_hardlink(unpacker->entry));

	if (streq(target, path))
		return 0;
	errno = EISDIR;
	if (!is_set(target))
		return -1;

	auto_free char *folder = folder_of(target);
	auto_fd int target_dir = unpack_make_folder(unpacker->job->root, folder);
	if (target_dir < 0 || (tree_remove(dir, name) < 0 && errno != ENOENT))
		return -1;
	return linkat(target_dir, target + strlen(folder) + 1, dir, name, 0);
}

/* Returns 1 if the stream is at fault. */
static int
make_file(struct unpacker *unpacker, int dir, const char *name)
{
	auto_fd int fd = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	unpacker->job->size += archive_entry_size(unpacker->entry);
	return fd < 0 ? -1 : tar_reader_save(&unpacker->reader, unpacker->entry, fd);
}

static int
make_entry(struct unpacker *unpacker, int dir, const char *name, const char *path)
{
	mode_t type = archive_entry_filetype(unpacker->entry);
	const char *target = archive_entry_symlink(unpacker->entry);
	struct stat st;
	int status = 0;

	if (archive_entry_hardlink(unpacker->entry) != NULL)
		return make_hard_link(unpacker, dir, name, path);

	bool exists = fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) == 0;
	bool stays = exists && type == AE_IFDIR && S_ISDIR(st.st_mode);
	if (exists && !stays && tree_remove(dir, name) < 0)
		return -1;
	if (type == AE_IFREG)
		status = make_file(unpacker, dir, name);
	else if (type == AE_IFLNK)
		status = symlinkat(target != NULL ? target : "", dir, name);
	else if (type == AE_IFIFO)
		status = mkfifoat(dir, name, 0600);
	else if (type != AE_IFDIR)
		return 0;
	else if (!stays)
		status = mkdirat(dir, name, 0700);
	return status != 0 ? status : set_identity(unpacker, dir, name);
}

static int
unpack_entry(struct archive_entry *entry, void *arg, struct abx_error *err)
{
	struct unpacker *unpacker = arg;
	auto_free char *path = clean_path(archive_entry_pathname(entry));
	int status = -1;

	if (!is_set(path))
		return 0;

	auto_free char *folder = folder_of(path);
	const char *name = path + strlen(folder) + 1;
	bool hides = unpacker->job->is_layer && has_prefix(name, WHITEOUT);
	auto_fd int dir = unpack_make_folder(unpacker->job->root, folder);

	unpacker->entry = entry;
	if (unpacker->job->is_layer && dir >= 0)
		note_made(unpacker, hides ? folder : path);
	if (dir >= 0 && hides)
		status = streq(name, OPAQUE) ? hide_within(unpacker, dir, folder)
					     : hide(unpacker, dir, folder, name + strlen(WHITEOUT));
	else if (dir >= 0)
		status = make_entry(unpacker, dir, name, path);
	if (status >= 0)
		return status == 0 ? 0 : -1;
	error_file(err, "cannot unpack %.600s", path);
	if (err->code != ABX_FILE)
		err->code = ABX_BAD_VALUE;
	return -1;
}

int
unpack(struct unpacking *unpacking, tar_source_fn *source, void *arg, struct abx_error *err)
{
	struct unpacker unpacker = { unpacking, .made = js_object(),
		.reader = { xcheck(archive_read_new()), source, arg, .kind = "a whole tar archive",
		    .may_lack_end = unpacking->is_layer } };

	archive_read_support_filter_gzip(unpacker.reader.archive);
	archive_read_support_filter_zstd(unpacker.reader.archive);
	archive_read_support_filter_xz(unpacker.reader.archive);
	archive_read_support_filter_bzip2(unpacker.reader.archive);

	int status = tar_reader_run(&unpacker.reader, unpack_entry, &unpacker, err);
	js_release(&unpacker.made);
	return status;
}
