/* The sandbox's files, through shell_verbs.sh.  A backend with file calls of its own may still want its verbs. */
#pragma once

#include "epp/shell_verbs.h"
#include "plugins/cloud/shell.h"

shell_method_fn shell_files_download, shell_files_upload, shell_files_pack, shell_files_unpack, shell_files_walk,
    shell_files_stat, shell_files_mkdir, shell_files_move, shell_files_remove;
