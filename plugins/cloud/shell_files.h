/* The sandbox's files, through shell_files.sh.  A backend with file calls of its own may still want its verbs. */
#pragma once

#include "plugins/cloud/shell.h"

#define SHELL_FILES_DRAFT_PREFIX ".abx-upload-" /* an upload has such a name until it is whole */
#define SHELL_FILES_BAD_PATH 3                  /* the script's exit status when the caller is at fault */

const char *shell_files_script(void);

/* An error unless the path ends in a name. */
int shell_files_check_writable(const char *path, struct abx_error *err);
int shell_files_check_removable(const char *path, struct abx_error *err);

shell_method_fn shell_files_download, shell_files_upload, shell_files_pack, shell_files_unpack, shell_files_walk,
    shell_files_stat, shell_files_mkdir, shell_files_move, shell_files_remove;
