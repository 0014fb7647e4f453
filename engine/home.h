/* Where things are: the user's abx home, and the programs that are installed with abx. */
#pragma once

#include "epp/error.h"

/* Settle the home, $ABX_HOME or ~/.abx, and make it if need be.  Call this before home_path. */
int home_init(struct abx_error *err);

/* An absolute path in the home, newly allocated. */
char *home_path(const char *format, ...) printf_like(1);

/* The folder of abx-engine and providers/, in the build tree or under the prefix that this program runs from. */
const char *home_libexec(void);

/* Delete the folder's files that are older than kept_s, at most once an hour.  *next_ms starts as 0. */
void home_sweep(const char *folder, int64_t kept_s, int64_t *next_ms);
