/* A sandbox's changes as a new lower layer for overlayfs. */
#pragma once

#include "epp/error.h"

/*
 * Make dir/name a copy of the upper folder with what shows through it of lower, which may be -1 and whose files are
 * shared, not copied.  Whiteouts, owners, times, holes, hard links and user attributes are kept.  Both trees are
 * untrusted: no symlink is followed.  Returns the bytes that the files take up.
 */
int64_t graft_merge(int upper, int lower, int dir, const char *name, struct abx_error *err);
