#include "plugins/local/graft.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "epp/js.h"

#define DEPTH_MAX 256 /* each level holds up to three descriptors */
#define OPAQUE "user.overlay.opaque"
#define READ_FLAGS (O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)

struct graft {
	int top;
	struct buf path;     /* from top; after a failure, where that was */
	struct strv firsts;  /* the first path of each inode that has several */
	json_object *linked; /* by inode, its place there */
	int64_t size;
	int depth;
	char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
};

/* Those of other namespaces cannot be set from here, and a sandbox gains nothing from them. */
static int
copy_attributes(struct graft *graft, int from, int to)
{
	ssize_t total = flistxattr(from, graft->names, sizeof(graft->names));

	for (const char *name = graft->names; name - graft->names < total; name += strlen(name) + 1) {
		if (!has_prefix(name, "user.") && !has_prefix(name, "system.posix_acl_"))
			continue;

		ssize_t len = fgetxattr(from, name, graft->value, sizeof(graft->value));
		if (len >= 0 && fsetxattr(to, name, graft->value, len, 0) < 0)
			return -1;
	}
	return 0;
}

static int
copy_identity(struct graft *graft, int from, int to, const struct stat *st)
{
	if (fchown(to, st->st_uid, st->st_gid) < 0 || copy_attributes(graft, from, to) < 0 ||
	    fchmod(to, st->st_mode & 07777) < 0)
		return -1;
	return futimens(to, (struct timespec[]){ st->st_atim, st->st_mtim });
}

/* The kernel shares the blocks where the file system can, but will not copy from one file system to another. */
static int
copy_range(struct graft *graft, int from, int to, off_t start, off_t end)
{
	while (start < end) {
		ssize_t len = copy_file_range(from, &(off_t){ start }, to, &(off_t){ start }, end - start, 0);

		if (len < 0 && errno == EXDEV &&
		    (len = pread(from, graft->value, min_size(end - start, sizeof(graft->value)), start)) > 0)
			len = pwrite(to, graft->value, len, start);
		if (len <= 0)
			return (int)len;
		start += len;
	}
	return 0;
}

static int
copy_file(struct graft *graft, int from_dir, int to_dir, const char *name)
{
	auto_fd int from = openat(from_dir, name, READ_FLAGS);
	auto_fd int to = from < 0 ? -1 : openat(to_dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	struct stat st;
	off_t end = 0;

	if (to < 0 || fstat(from, &st) < 0)
		return -1;
	for (off_t start; end < st.st_size && (start = lseek(from, end, SEEK_DATA)) >= 0;)
		if ((end = lseek(from, start, SEEK_HOLE)) < 0 || copy_range(graft, from, to, start, end) < 0)
			return -1;
	if (end < st.st_size && (errno != ENXIO || ftruncate(to, st.st_size) < 0))
		return -1;
	return copy_identity(graft, from, to, &st);
}

/* A symlink, a named pipe, a socket or a whiteout. */
static int
copy_node(struct graft *graft, int from_dir, int to_dir, const char *name, const struct stat *st)
{
	ssize_t len = S_ISLNK(st->st_mode) ? readlinkat(from_dir, name, graft->value, PATH_MAX) : 0;

	if (len < 0)
		return -1;
	graft->value[len] = '\0';
	if ((S_ISLNK(st->st_mode) ? symlinkat(graft->value, to_dir, name) : mknodat(to_dir, name, st->st_mode, 0)) <
		0 ||
	    fchownat(to_dir, name, st->st_uid, st->st_gid, AT_SYMLINK_NOFOLLOW) < 0)
		return -1;
	return utimensat(to_dir, name, (struct timespec[]){ st->st_atim, st->st_mtim }, AT_SYMLINK_NOFOLLOW);
}

static int
copy_leaf(struct graft *graft, int from_dir, int to_dir, const char *name, const struct stat *st)
{
	if (st->st_nlink > 1 && S_ISREG(st->st_mode)) {
		auto_free char *inode = xformat("%lu", (unsigned long)st->st_ino);
		json_object *first = js_get(graft->linked, inode);

		if (first != NULL)
			return linkat(graft->top, graft->firsts.items[(size_t)js_as_number(first)], to_dir, name, 0);
		js_set(graft->linked, JS_INT(inode, (int64_t)graft->firsts.count));
		strv_push(&graft->firsts, xstrdup(buf_text(&graft->path)));
	}
	graft->size += st->st_blocks * 512;
	return S_ISREG(st->st_mode) ? copy_file(graft, from_dir, to_dir, name)
				    : copy_node(graft, from_dir, to_dir, name, st);
}

static bool
is_opaque(int dir)
{
	char value;

	return fgetxattr(dir, OPAQUE, &value, 1) == 1 && value == 'y';
}

static int merge_folder(struct graft *graft, int upper, int lower, int dir, const char *name);

static int
merge_entry(struct graft *graft, int upper, int lower, int to, const char *name)
{
	struct stat st;

	if (fstatat(upper >= 0 ? upper : lower, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return -1;
	if (!S_ISDIR(st.st_mode) && upper >= 0)
		return copy_leaf(graft, upper, to, name, &st);
	if (!S_ISDIR(st.st_mode)) {
		graft->size += st.st_blocks * 512;
		return linkat(lower, name, to, name, 0) == 0 ? 0
		    : errno == EMLINK                        ? copy_leaf(graft, lower, to, name, &st)
							     : -1;
	}

	auto_fd int in_upper = upper >= 0 ? openat(upper, name, READ_FLAGS | O_DIRECTORY) : -1;
	if (upper >= 0 && in_upper < 0)
		return -1;

	bool shows_lower = lower >= 0 && (upper < 0 || !is_opaque(in_upper));
	auto_fd int in_lower = shows_lower ? openat(lower, name, READ_FLAGS | O_DIRECTORY) : -1;
	if (shows_lower && in_lower < 0 && errno != ENOENT && errno != ENOTDIR)
		return -1;
	return merge_folder(graft, in_upper, in_lower, to, name);
}

/* Those of upper, or with -1 for it, those of lower that are not there yet. */
static int
merge_entries(struct graft *graft, int upper, int lower, int to)
{
	auto_strv struct strv names = { 0 };
	size_t own_len = graft->path.len;

	if (strv_list_folder(&names, upper >= 0 ? upper : lower, ".") < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		if (upper < 0 && faccessat(to, names.items[i], F_OK, AT_SYMLINK_NOFOLLOW) == 0)
			continue;
		buf_printf(&graft->path, "/%s", names.items[i]);
		if (merge_entry(graft, upper, lower, to, names.items[i]) < 0)
			return -1;
		graft->path.len = own_len;
	}
	return 0;
}

/* Either of upper and lower may be -1. */
static int
merge_folder(struct graft *graft, int upper, int lower, int dir, const char *name)
{
	int model = upper >= 0 ? upper : lower;
	struct stat st;

	if (++graft->depth > DEPTH_MAX) {
		errno = ENAMETOOLONG;
		return -1;
	}

	auto_fd int to = mkdirat(dir, name, 0700) < 0 ? -1 : openat(dir, name, READ_FLAGS | O_DIRECTORY);
	if (to < 0 || fstat(model, &st) < 0 || (upper >= 0 && merge_entries(graft, upper, lower, to) < 0) ||
	    (lower >= 0 && merge_entries(graft, -1, lower, to) < 0) ||
	    (lower >= 0 && is_opaque(lower) && fsetxattr(to, OPAQUE, "y", 1, 0) < 0))
		return -1;
	graft->depth--;
	return copy_identity(graft, model, to, &st);
}

int64_t
graft_merge(int upper, int lower, int dir, const char *name, struct abx_error *err)
{
	auto_free struct graft *graft = xalloc(sizeof(*graft));

	graft->top = dir;
	graft->linked = js_object();
	buf_add_text(&graft->path, name);

	int status = merge_folder(graft, upper, lower, dir, name);
	if (status < 0 && graft->depth > DEPTH_MAX)
		error_set(err, ABX_BAD_VALUE, "folders are nested over %d deep in %.200s", DEPTH_MAX,
		    buf_text(&graft->path) + strlen(name));
	else if (status < 0)
		error_file(err, "cannot copy %.600s", buf_text(&graft->path) + strlen(name));
	js_release(&graft->linked);
	strv_release(&graft->firsts);
	buf_release(&graft->path);
	return status < 0 ? -1 : graft->size;
}
