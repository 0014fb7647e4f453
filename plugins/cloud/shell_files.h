/* The sandbox's files, through shell_files.sh.  A backend with file calls of its own may still want its verbs. */
#pragma once

#include "plugins/cloud/shell.h"
#include "plugins/cloud/shell_verbs.h"

shell_method_fn shell_files_download, shell_files_upload, shell_files_pack, shell_files_unpack, shell_files_walk,
    shell_files_stat, shell_files_mkdir, shell_files_move, shell_files_remove;
