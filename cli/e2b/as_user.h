/* Files with the rights of another user than the default.  The engine's routes take no user, so these run errands. */
#pragma once

#include "cli/e2b/call.h"
#include "cli/e2b/inlet.h"

json_object *as_user_describe(
    const struct connection *engine, const char *user, const char *path, struct abx_error *err);

/* These two reply. */
int as_user_list(struct call *call, const char *path, const char *depth, json_object *(*convert)(json_object *entry),
    struct abx_error *err);
int as_user_download(struct call *call, const char *path, struct abx_error *err);

/* The path is absolute.  A failure leaves the old file. */
int as_user_upload(struct call *call, const char *path, struct inlet content, struct abx_error *err);
