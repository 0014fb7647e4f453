/* shell_verbs.sh, and the meaning of what it says, whatever runs it. */
#pragma once

#include "epp/js.h"

#define SHELL_VERBS_DRAFT_PREFIX ".abx-upload-" /* an upload has such a name until it is whole */
#define SHELL_VERBS_BAD_PATH 3                  /* the script's exit status when the caller is at fault */

const char *shell_verbs_script(void);

/* An error unless the path ends in a name. */
int shell_verbs_check_writable(const char *path, struct abx_error *err);
int shell_verbs_check_removable(const char *path, struct abx_error *err);

/* The last part of a path. */
const char *shell_verbs_name_in(const char *path);

/* Refine the code of a failure, whose message is the script's stderr. */
void shell_verbs_classify(int status, struct abx_error *err);

/* The entry that starts at *cursor, which moves past it, or NULL if it is not whole.  folder replaces a leading dot. */
json_object *shell_verbs_read_entry(char **cursor, const char *end, const char *folder);
