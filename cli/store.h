/* Writing to providers/ in the abx home.  Errors are ABX_INSTALL unless noted. */
#pragma once

#include "epp/js.h"

/* Whether every abx tool, the SDKs too, ignores what the store holds under this id. */
bool store_is_reserved(const char *id);

/* Whether a provider may be installed under this id; ABX_CONFLICT if it is taken, ABX_MANIFEST if it is reserved. */
int store_check_id(const char *id, bool replace, struct abx_error *err);

/* The files of root to copy, if they are within the limits that every abx tool applies. */
int store_check_tree(const char *root, struct strv *paths, struct abx_error *err);

/* Put these files of root, and the receipt, in place in one step.  The provider's data/ is kept. */
int store_install(
    json_object *receipt, const char *root, const struct strv *paths, bool replace, struct abx_error *err);
