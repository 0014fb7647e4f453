#include "epp/tree.h"

#include <fcntl.h>
#include <libgen.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "epp/buf.h"

#define DRAFT_PREFIX ".abx-draft-"
#define REPLACING_MARK '~'
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

int
tree_open_beneath(int dir, const char *path, int flags)
{
	struct open_how how = { .flags = flags | O_CLOEXEC, .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS };

	return (int)syscall(SYS_openat2, dir, path, &how, sizeof(how));
}

int
tree_open_in_root(int root, const char *path, int flags)
{
	struct open_how how = { .flags = flags | O_CLOEXEC,
		.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS | RESOLVE_NO_XDEV };
	int fd;

	/* The kernel gives up on ".." if anything on the machine was renamed or mounted meanwhile. */
	do
		fd = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
	while (fd < 0 && errno == EAGAIN);
	return fd;
}

int
tree_make(int dir, const char *path, mode_t mode)
{
	struct stat st;

	if (mkdirat(dir, path, mode) == 0)
		return 0;
	if (errno == ENOENT && tree_make_parent(dir, path, mode) == 0 && mkdirat(dir, path, mode) == 0)
		return 0;

	int cause = errno;
	if (fstatat(dir, path, &st, 0) == 0 && S_ISDIR(st.st_mode))
		return 0;
	errno = cause;
	return -1;
}

int
tree_make_parent(int dir, const char *path, mode_t mode)
{
	size_t len = strlen(path);

	while (len > 0 && path[len - 1] == '/')
		len--;
	while (len > 0 && path[len - 1] != '/')
		len--;
	if (len == 0)
		return 0;

	auto_free char *parent = xcheck(strndup(path, len));
	return tree_make(dir, parent, mode);
}

int
tree_make_beneath(int dir, const char *path, mode_t mode)
{
	int fd = tree_open_beneath(dir, path, O_PATH | O_DIRECTORY);

	if (fd >= 0 || errno != ENOENT || streq(path, "."))
		return fd;

	auto_free char *head = xstrdup(path);
	auto_free char *tail = xstrdup(path);
	const char *name = basename(tail);
	auto_fd int parent = tree_make_beneath(dir, dirname(head), mode);
	if (parent < 0 || (mkdirat(parent, name, mode) < 0 && errno != EEXIST))
		return -1;
	return tree_open_beneath(parent, name, O_PATH | O_DIRECTORY);
}

/* One level of a removal.  The levels live on the heap and share one descriptor, so depth costs neither stack nor
 * files. */
struct level {
	struct level *up;
	struct stat identity;
	struct strv folders; /* those that remain; the last is the one being emptied */
};

static void
levels_release(struct level **top)
{
	while (*top != NULL) {
		struct level *level = *top;

		*top = level->up;
		strv_release(&level->folders);
		free(level);
	}
}

/* Move *dir into its subfolder name, delete the files there and note the folders. */
static int
descend(struct level **top, int *dir, const char *name)
{
	auto_strv struct strv names = { 0 };
	int fd = openat(*dir, name, FOLDER_FLAGS);

	if (fd < 0 && errno == EACCES && fchmodat(*dir, name, 0700, AT_SYMLINK_NOFOLLOW) == 0)
		fd = openat(*dir, name, FOLDER_FLAGS);
	if (fd < 0)
		return -1;
	close_at(dir);
	*dir = fd;

	struct level *level = xalloc(sizeof(*level));
	level->up = *top;
	*top = level;
	if (fstat(fd, &level->identity) < 0)
		return -1;
	if ((level->identity.st_mode & 0700) != 0700)
		fchmod(fd, 0700);
	if (strv_list_folder(&names, fd, ".") < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		if (unlinkat(fd, names.items[i], 0) == 0 || errno == ENOENT)
			continue;
		if (errno != EISDIR)
			return -1;
		if (unlinkat(fd, names.items[i], AT_REMOVEDIR) < 0)
			strv_push(&level->folders, take(&names.items[i]));
	}
	return 0;
}

/* Move *dir, now empty, back to its parent, and delete it there. */
static int
ascend(struct level **top, int *dir)
{
	struct level *emptied = *top, *parent = take(&emptied->up);
	int fd = openat(*dir, "..", FOLDER_FLAGS);
	struct stat st;

	levels_release(&emptied);
	*top = parent;
	close_at(dir);
	*dir = fd;
	if (fd < 0 || fstat(fd, &st) < 0)
		return -1;
	if (st.st_dev != parent->identity.st_dev || st.st_ino != parent->identity.st_ino) {
		errno = EBUSY; /* someone moved the folder meanwhile */
		return -1;
	}

	auto_free char *name = take(&parent->folders.items[--parent->folders.count]);
	return unlinkat(fd, name, AT_REMOVEDIR);
}

int
tree_remove(int dir, const char *path)
{
	__attribute__((cleanup(levels_release))) struct level *top = NULL;

	if (unlinkat(dir, path, 0) == 0)
		return 0;
	if (errno != EISDIR)
		return -1;

	auto_fd int current = openat(dir, ".", O_PATH | O_CLOEXEC);
	int status = descend(&top, &current, path);
	while (status == 0 && (top->folders.count > 0 || top->up != NULL)) {
		if (top->folders.count > 0)
			status = descend(&top, &current, top->folders.items[top->folders.count - 1]);
		else
			status = ascend(&top, &current);
	}
	return status < 0 ? -1 : unlinkat(dir, path, AT_REMOVEDIR);
}

int
draft_open(struct draft *draft, int dir, mode_t mode)
{
	char *suffix = stpcpy(draft->name, DRAFT_PREFIX);

	random_name(suffix, 12);
	draft->fd = openat(dir, draft->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	draft->dir = draft->fd < 0 ? -1 : dir;
	return draft->fd < 0 ? -1 : fchmod(draft->fd, mode);
}

enum draft_kind
draft_kind(const char *name)
{
	if (!has_prefix(name, DRAFT_PREFIX))
		return DRAFT_NOT;
	return name[strlen(DRAFT_PREFIX)] == REPLACING_MARK ? DRAFT_REPLACING : DRAFT_NEW;
}

/* A rename tells a watcher the old name, but not whether the new one was taken. */
static void
mark_as_replacing(struct draft *draft)
{
	struct draft marked = *draft;

	marked.name[strlen(DRAFT_PREFIX)] = REPLACING_MARK;
	if (renameat(draft->dir, draft->name, draft->dir, marked.name) == 0)
		*draft = marked;
}

int
draft_commit(struct draft *draft, const char *name)
{
	if (faccessat(draft->dir, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
		mark_as_replacing(draft);
	if (close(take_fd(&draft->fd)) < 0 || renameat(draft->dir, draft->name, draft->dir, name) < 0)
		return -1;
	draft->dir = -1;
	return 0;
}

void
draft_abandon(struct draft *draft)
{
	int saved = errno;

	close_at(&draft->fd);
	if (draft->dir != -1)
		unlinkat(take_fd(&draft->dir), draft->name, 0);
	errno = saved;
}

int
draft_write(int dir, const char *name, mode_t mode, const char *text)
{
	auto_draft struct draft draft = DRAFT_NONE;

	if (draft_open(&draft, dir, mode) < 0 || write_all(draft.fd, text, strlen(text)) < 0)
		return -1;
	return draft_commit(&draft, name);
}
