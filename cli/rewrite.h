/* Replacing the content of a file that a user keeps, so that it stays the same file to them. */
#pragma once

#include "epp/buf.h"
#include "epp/error.h"

#define REWRITE_SAME_MODE 0 /* and 0600 for a new file */

/*
 * The file keeps its owner and its other names, and a symlink stays one.  It holds all of the old content or all of
 * the new, unless it has hard links or is a mount, which can only be written in place.  Errors are ABX_CONFIG.
 */
int rewrite_file(const char *path, const struct buf *content, mode_t mode, struct abx_error *err);
