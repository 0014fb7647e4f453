/* Folder trees.  Every function returns -1 with errno set on failure. */
#pragma once

#include "epp/util.h"

/* openat, but for an untrusted relative path: it follows no symlink and never leaves dir. */
int tree_open_beneath(int dir, const char *path, int flags);

/* The same, but symlinks and ".." resolve as if root were "/".  It stays on root's mount. */
int tree_open_in_root(int root, const char *path, int flags);

/* mkdir -p, of path itself or of the folder that holds it. */
int tree_make(int dir, const char *path, mode_t mode);
int tree_make_parent(int dir, const char *path, mode_t mode);

/* mkdir -p by the rules of tree_open_beneath.  Returns the folder, opened with O_PATH. */
int tree_make_beneath(int dir, const char *path, mode_t mode);

/* rm -r at any depth, of read-only folders too.  It follows no symlink. */
int tree_remove(int dir, const char *path);

/* A file that appears under its name whole, or not at all. */
struct draft {
	int fd, dir;
	char name[32];
};

#define auto_draft __attribute__((cleanup(draft_abandon)))
#define DRAFT_NONE ((struct draft){ .fd = -1, .dir = -1 })

/* dir is borrowed until the draft is committed or abandoned. */
int draft_open(struct draft *draft, int dir, mode_t mode);
int draft_commit(struct draft *draft, const char *name);
void draft_abandon(struct draft *draft);

/* For someone who watches the folder: whether a name is a draft's, and whether that replaces a file as it is renamed.
 */
enum draft_kind { DRAFT_NOT, DRAFT_NEW, DRAFT_REPLACING };

enum draft_kind draft_kind(const char *name);

/* A whole draft of a short text. */
int draft_write(int dir, const char *name, mode_t mode, const char *text);
