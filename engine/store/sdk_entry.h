/*
 * The Python SDK sends a provider's calls to the engine only if the store says that its kind is node.  For a built-in,
 * an entry says so: a manifest and a receipt beside its data/.  abx itself never reads that manifest.
 */
#pragma once

#include "engine/store/catalog.h"

/* Whether the store's receipt for this id is such an entry's. */
bool sdk_entry_exists(const char *id);

/* Whether the store holds a plugin under this built-in's id instead.  abx runs the built-in all the same. */
bool sdk_entry_is_foreign(const char *id);

/* Write those of the two files that differ.  The error is ABX_INSTALL. */
int sdk_entry_write(const struct manifest *builtin, struct abx_error *err);

/* Bring every entry into line with the built-ins of this release.  After a failure, the others are still tried. */
int sdk_entry_refresh_all(struct abx_error *err);
