#include "plugins/guest/files.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "epp/tar.h"
#include "epp/tree.h"
#include "plugins/guest/setup.h"

#define FILE_FRAME_SIZE MIB
#define FILE_MODE 0644
#define FOLDER_MODE 0755
#define SYMLINK_HOPS_MAX 40

int
files_begin(struct job *job, const char *key, const char **ret_path, struct abx_error *err)
{
	struct user user;

	if (js_read(job->params, err, JS_FIELD(key, ret_path, .required = true)) < 0 ||
	    setup_find_user(NULL, &user, err) < 0 || setup_become(&user, err) < 0)
		return -1;

	const char *folder = setup_start_folder(&user);
	if (streq(*ret_path, "~") || has_prefix(*ret_path, "~/")) {
		folder = user.home;
		*ret_path += 1 + strspn(*ret_path + 1, "/");
		*ret_path = is_set(*ret_path) ? *ret_path : ".";
	}
	if (chdir(folder) < 0 && (*ret_path)[0] != '/')
		return error_file(err, "cannot enter %s", folder);
	return 0;
}

char *
files_absolute(const char *path)
{
	auto_free char *home = path[0] == '/' ? NULL : getcwd(NULL, 0);
	auto_free char *whole = xformat("%s/%s", home != NULL ? home : "", path);
	struct buf clean = { 0 };

	for (char *rest = whole, *part; (part = strsep(&rest, "/")) != NULL;)
		if (is_set(part) && !streq(part, "."))
			buf_printf(&clean, "/%s", part);
	return buf_take(&clean);
}

static int
require_regular(const char *path, const struct stat *st, struct abx_error *err)
{
	if (S_ISREG(st->st_mode))
		return 0;
	return error_set(
	    err, ABX_BAD_PATH, "%s is %s", path, S_ISDIR(st->st_mode) ? "a directory" : "not a regular file");
}

static ssize_t
read_block(int fd, char *block, size_t capacity)
{
	size_t len = 0;
	ssize_t n = 1;

	while (len < capacity && (n = read(fd, block + len, capacity - len)) > 0)
		len += n;
	return n < 0 ? -1 : (ssize_t)len;
}

/* A file that grows meanwhile is sent as it was. */
static int
send_large(struct job *job, int fd, int64_t size, const char *path, struct abx_error *err)
{
	if (job_open(job, js_object(JS_INT("size", size)), err) < 0)
		return -1;
	for (int64_t sent = 0; sent < size; sent += (int64_t)FILE_FRAME_SIZE)
		if (link_send_file(&job->link, fd, min_size(size - sent, FILE_FRAME_SIZE), err) < 0)
			return error_wrap(err, "%s", path);
	return 0;
}

/* Files in /proc claim to be small and may be of any size, so the size is known only if one block holds all. */
static int
send_small(struct job *job, int fd, const char *path, struct abx_error *err)
{
	char *block = buf_reserve(&job->link.frame, LINK_BLOCK + 1);
	ssize_t len = read_block(fd, block, LINK_BLOCK + 1);

	if (len >= 0 && job_open(job, len <= (ssize_t)LINK_BLOCK ? js_object(JS_INT("size", len)) : NULL, err) < 0)
		return -1;
	for (bool more = true; len > 0; len = more ? read_block(fd, block, LINK_BLOCK + 1) : 0) {
		more = len > (ssize_t)LINK_BLOCK;
		if (job_write(block, len, job, err) < 0)
			return -1;
	}
	return len < 0 ? error_file(err, "cannot read %s", path) : 0;
}

int
files_download(struct job *job, struct abx_error *err)
{
	const char *path;
	struct stat st;

	if (files_begin(job, "path", &path, err) < 0)
		return -1;

	auto_fd int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &st) < 0)
		return error_file(err, "cannot read %s", path);
	if (require_regular(path, &st, err) < 0)
		return -1;

	return st.st_size > (off_t)LINK_BLOCK ? send_large(job, fd, st.st_size, path, err)
					      : send_small(job, fd, path, err);
}

/* What a write to path would change: like open(2), it goes through a symlink, a dangling one too. */
static char *
follow_symlinks(const char *path)
{
	char *current = xstrdup(path), target[PATH_MAX];
	ssize_t len;

	for (int hops = 0; hops < SYMLINK_HOPS_MAX && (len = readlink(current, target, sizeof(target))) > 0; hops++) {
		auto_free char *link = current;

		current = xformat("%s/%.*s", target[0] == '/' ? "" : dirname(link), (int)len, target);
	}
	return current;
}

/* The mode that the new content keeps. */
static int
check_replaceable(const char *path, mode_t *mode, struct abx_error *err)
{
	struct stat st;

	if (path[strlen(path) - 1] == '/')
		return error_set(err, ABX_BAD_PATH, "%s names a directory", path);
	if (stat(path, &st) < 0)
		return errno == ENOENT ? 0 : error_file(err, "cannot write %s", path);
	*mode = st.st_mode & 0777;
	if (require_regular(path, &st, err) < 0)
		return -1;
	return access(path, W_OK) < 0 ? error_file(err, "cannot write %s", path) : 0;
}

int
files_upload(struct job *job, struct abx_error *err)
{
	const char *path;
	mode_t mode = FILE_MODE;

	if (files_begin(job, "path", &path, err) < 0 || check_replaceable(path, &mode, err) < 0)
		return -1;

	int64_t chosen_mode = mode;
	if (js_read(job->params, err, JS_FIELD("mode", &chosen_mode, .max = 0777)) < 0)
		return -1;

	auto_free char *target = follow_symlinks(path);
	auto_free char *folder = xstrdup(target);
	auto_fd int dir =
	    tree_make_parent(AT_FDCWD, target, FOLDER_MODE) < 0 ? -1 : open(dirname(folder), O_PATH | O_CLOEXEC);
	auto_draft struct draft draft = DRAFT_NONE;
	if (dir < 0 || draft_open(&draft, dir, chosen_mode) < 0)
		return error_file(err, "cannot write %s", path);
	if (job_open(job, NULL, err) < 0 || job_read_into(job, draft.fd, path, err) < 0)
		return -1;
	return draft_commit(&draft, basename(target)) < 0 ? error_file(err, "cannot write %s", path) : 0;
}

int
files_open_folder(const char *path, struct abx_error *err)
{
	int dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (dir < 0 && errno == ENOTDIR && access(path, F_OK) == 0)
		return error_set(err, ABX_BAD_PATH, "%s is not a directory", path);
	return dir < 0 ? error_file(err, "cannot open %s", path) : dir;
}

int
files_pack(struct job *job, struct abx_error *err)
{
	const char *path;
	auto_fd int dir = files_begin(job, "path", &path, err) < 0 ? -1 : files_open_folder(path, err);

	return dir < 0 || job_open(job, NULL, err) < 0 ? -1 : tar_pack(dir, job_write, job, err);
}

int
files_mkdir(struct job *job, struct abx_error *err)
{
	const char *path;

	if (files_begin(job, "path", &path, err) < 0)
		return -1;
	return tree_make(AT_FDCWD, path, FOLDER_MODE) < 0 ? error_file(err, "cannot make %s", path) : 0;
}

int
files_unpack(struct job *job, struct abx_error *err)
{
	const char *path;
	auto_fd int dir =
	    files_mkdir(job, err) < 0 || files_begin(job, "path", &path, err) < 0 ? -1 : files_open_folder(path, err);

	return dir < 0 || job_open(job, NULL, err) < 0 ? -1 : tar_unpack(dir, job_read, job, err);
}

int
files_move(struct job *job, struct abx_error *err)
{
	const char *source, *destination;
	struct stat st;

	if (files_begin(job, "source", &source, err) < 0 || files_begin(job, "destination", &destination, err) < 0)
		return -1;
	if (lstat(source, &st) < 0 || tree_make_parent(AT_FDCWD, destination, FOLDER_MODE) < 0 ||
	    rename(source, destination) < 0)
		return error_file(err, "cannot move %s to %s", source, destination);
	return 0;
}

int
files_remove(struct job *job, struct abx_error *err)
{
	const char *path;

	if (files_begin(job, "path", &path, err) < 0)
		return -1;

	/* As with rm, a slip must not empty a folder that it then cannot remove. */
	auto_free char *copy = xstrdup(path);
	if (list_index(JS_CHOICES("/", ".", ".."), basename(copy)) >= 0)
		return error_set(err, ABX_BAD_VALUE, "\"path\" must end in a name: %s will not be removed", path);

	/* Without its trailing slashes, a symlink to a folder is only the symlink. */
	auto_free char *trimmed = xstrdup(path);
	for (size_t len = strlen(trimmed); trimmed[len - 1] == '/'; len--)
		trimmed[len - 1] = '\0';
	return tree_remove(AT_FDCWD, trimmed) < 0 ? error_file(err, "cannot remove %s", path) : 0;
}
