/* A provider's files, and the rules for what the store takes.  Errors are ABX_INSTALL. */
#pragma once

#include "epp/error.h"

#define PAYLOAD_FILES_MAX 2000
#define PAYLOAD_FILE_MAX (256 * MIB)
#define PAYLOAD_MAX GIB

struct payload_size {
	size_t files, bytes;
};

/* Add one file, unless that passes a limit. */
int payload_count(struct payload_size *size, const char *path, size_t bytes, struct abx_error *err);

/* Check all files of the folder from, then copy them into the folder to, with private modes. */
int payload_copy(const char *from, const char *to, struct abx_error *err);
