/* SHA-256 digests; those in a provider's receipt are as the Node.js and Python tools compute them. */
#pragma once

#include "epp/buf.h"
#include "epp/error.h"

#define RECEIPT_NAME ".abx-install.json"
#define RECEIPT_VERSION 1

struct digest {
	char hex[65];
};

/*
 * The relative paths of what counts as a provider's tree, in byte order: all but folders and the top-level
 * .git, data and receipt.  Errors are ABX_INTEGRITY, as for a symlink or a special file.
 */
int digest_list_tree(const char *root, struct strv *paths, struct abx_error *err);

struct digest digest_text(const char *text);
int digest_file(const char *path, struct digest *ret_digest, struct abx_error *err);
int digest_tree(const char *root, struct digest *ret_digest, struct abx_error *err);
