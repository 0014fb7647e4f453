/* Reading what a user names on the command line: a file, a pipe that fills slowly, or "-" for stdin. */
#pragma once

#include "epp/error.h"

/* A descriptor of its own, or -1 with errno set. */
int input_open(const char *path);

/* All of it, as by text_as_saved, newly allocated.  More than limit bytes, or any that are not text, fail with code. */
char *input_text(const char *path, size_t limit, enum abx_code code, struct abx_error *err);
