/* Making and deleting a sandbox so that none is left behind. */
#pragma once

#include "cli/connection.h"

/* Create one from the flags of CREATE_FLAGS and select it.  ret_record, the engine's answer, may be NULL. */
int sandbox_create(struct connection *connection, const struct invocation *inv, const char *template,
    int64_t lifetime_s, json_object **ret_record, struct abx_error *err);

/* Delete the selected sandbox, even after an interrupt.  A failure is a notice. */
void sandbox_discard(const struct connection *connection);

/* Have it end that long from now.  grace_ms is as in struct http_request. */
int sandbox_renew(const struct connection *connection, int64_t lifetime_s, int grace_ms, struct abx_error *err);
