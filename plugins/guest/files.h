/*
 * The files.* methods.  Each runs in a worker inside the sandbox, as its default user and from that user's
 * home, so a path reaches exactly what a command could reach.
 */
#pragma once

#include "plugins/guest/job.h"

job_fn files_download, files_upload, files_pack, files_unpack, files_mkdir, files_move, files_remove; /* files.c */
job_fn files_stat, files_walk;                                                                        /* entries.c */
job_fn files_watch;                                                                                   /* watch.c */

/* Enter the default user's home as that user, and read the path under key. */
int files_begin(struct job *job, const char *key, const char **ret_path, struct abx_error *err);
int files_open_folder(const char *path, struct abx_error *err);

/* The path from the root, without empty or "." parts.  The root itself is "". */
char *files_absolute(const char *path);
