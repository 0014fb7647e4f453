/* Whether an installed provider's files still have their digest, without reading them at every start. */
#pragma once

#include "epp/error.h"

/* ABX_INTEGRITY if the tree at root has another digest. */
int integrity_check(const char *id, const char *root, const char *tree_sha256, struct abx_error *err);

void integrity_forget(const char *id);
