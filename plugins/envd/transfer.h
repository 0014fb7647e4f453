/* The contents of files and folders, in constant memory. */
#pragma once

#include "plugins/envd/envd.h"

envd_method_fn transfer_download, transfer_upload, transfer_pack, transfer_unpack;

#define TRANSFER_KEEP_MODE (-1)

/* A whole small file.  Like an upload, saving makes the folders and replaces the file in one step. */
int transfer_save(
    const struct envd *envd, const char *path, struct js_bytes content, int64_t mode, struct abx_error *err);
int transfer_load(const struct envd *envd, const char *path, struct buf *content, struct abx_error *err);
