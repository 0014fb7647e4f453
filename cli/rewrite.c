#include "cli/rewrite.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>

#include "cli/path.h"
#include "epp/tree.h"

#define PRIVATE_MODE 0600

static int
write_durably(int fd, const struct buf *content)
{
	return write_all(fd, content->data, content->len) < 0 ? -1 : fsync(fd);
}

/* The room is claimed first, so that a full disk costs nothing of the old content. */
static int
write_in_place(const char *path, const struct buf *content, mode_t mode)
{
	auto_fd int fd = open(path, O_RDWR | O_CLOEXEC);

	if (fd < 0 || (mode != REWRITE_SAME_MODE && fchmod(fd, mode) < 0) ||
	    (content->len > 0 && (errno = posix_fallocate(fd, 0, (off_t)content->len)) != 0) ||
	    ftruncate(fd, (off_t)content->len) < 0)
		return -1;
	return write_durably(fd, content);
}

static int
replace(const char *path, const struct buf *content, mode_t mode, const struct stat *old)
{
	auto_free char *folder = xstrdup(path);
	auto_free char *name = path_name(path);
	auto_fd int dir = open(dirname(folder), O_PATH | O_CLOEXEC);
	auto_draft struct draft draft = DRAFT_NONE;

	if (mode == REWRITE_SAME_MODE)
		mode = old != NULL ? old->st_mode & 0777 : PRIVATE_MODE;
	if (dir < 0 || draft_open(&draft, dir, mode) < 0 ||
	    (old != NULL && fchown(draft.fd, old->st_uid, old->st_gid) < 0) || write_durably(draft.fd, content) < 0)
		return -1;
	return draft_commit(&draft, name);
}

static int
rewrite(const char *path, const struct buf *content, mode_t mode)
{
	auto_free char *real = realpath(path, NULL);
	struct stat old;

	if (real == NULL)
		return errno != ENOENT || tree_make_parent(AT_FDCWD, path, 0700) < 0
		    ? -1
		    : replace(path, content, mode, NULL);
	if (stat(real, &old) < 0 || access(real, W_OK) < 0)
		return -1;
	if (old.st_nlink == 1 && replace(real, content, mode, &old) == 0)
		return 0;
	/* EBUSY is a mount, and EPERM an owner that a new file cannot be given. */
	return old.st_nlink > 1 || errno == EBUSY || errno == EPERM ? write_in_place(real, content, mode) : -1;
}

int
rewrite_file(const char *path, const struct buf *content, mode_t mode, struct abx_error *err)
{
	struct stat st;

	if (stat(path, &st) == 0 ? !S_ISREG(st.st_mode) : lstat(path, &st) == 0)
		error_set(err, ABX_CONFIG, "%s is not a file, nor a symlink to one", path);
	else if (rewrite(path, content, mode) < 0)
		error_errno(err, ABX_CONFIG, "cannot write %s", path);
	else
		return 0;
	return error_suggest(err, "Make it a file that you may write to.");
}
