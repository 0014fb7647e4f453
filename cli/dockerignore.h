/* Which files of a build context its .dockerignore leaves out. */
#pragma once

#include "epp/buf.h"
#include "epp/error.h"

/* The rules of the folder's file, if it has one.  The Dockerfile, a path in the folder, is never left out. */
int dockerignore_read(struct strv *rules, int dir, const char *dockerfile, struct abx_error *err);

/* A tar_filter_fn.  A folder is kept if anything in it may be. */
bool dockerignore_keeps(const char *path, bool is_folder, void *rules);
