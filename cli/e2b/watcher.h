/* Watching a folder: as a stream, and by polling. */
#pragma once

#include "cli/e2b/memo.h"

/* An upload puts a new file in place whole, which the engine reports as created only.  envd also reports a write. */
void watcher_expect_upload(struct memo *memo, const char *path);
