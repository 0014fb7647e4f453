/* Names in the sandbox's file system: describing, making, moving, removing and watching them. */
#pragma once

#include "plugins/envd/envd.h"

envd_method_fn files_stat, files_walk, files_mkdir, files_move, files_remove, files_watch;

/* The path's entry, as EPP has it. */
json_object *files_describe(const struct envd *envd, const char *path, struct epp_call *call, struct abx_error *err);

/* The absolute path of a folder that exists. */
char *files_find_folder(const struct envd *envd, const char *path, struct epp_call *call, struct abx_error *err);

/* This cannot be cancelled. */
int files_erase(const struct envd *envd, const char *path, struct abx_error *err);
