/* Paths as text. */
#pragma once

#include "epp/util.h"

/* The last part of a path, without trailing slashes, newly allocated. */
char *path_name(const char *path);

/* remote as seen from folder, which may be NULL for the sandbox's own working directory; newly allocated. */
char *path_within(const char *folder, const char *remote);

bool path_is_stdout(const char *path);
