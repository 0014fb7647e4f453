/* Making and deleting a sandbox so that none is left behind. */
#pragma once

#include "cli/connection.h"
#include "cli/interrupt.h"

/* Create one from the flags of CREATE_FLAGS and select it.  A lifetime of 0 is the engine's default.  ret_record, the
 * engine's answer, may be NULL. */
int sandbox_create(struct connection *connection, const struct invocation *inv, const char *template,
    int64_t lifetime_s, json_object **ret_record, struct abx_error *err);

/* The same, from the body of the request. */
int sandbox_create_as(
    struct connection *connection, json_object *body, json_object **ret_record, struct abx_error *err);

/* Delete the selected sandbox, even after an interrupt.  A failure is a notice. */
void sandbox_discard(const struct connection *connection);

/* Delete it at the user's word.  Returns 0 if there was none, which the API alone does not tell, and else 1. */
int sandbox_kill(const struct connection *connection, struct abx_error *err);

/* Have it end that long from now.  grace_ms is as in struct http_request. */
int sandbox_renew(const struct connection *connection, int64_t lifetime_s, int grace_ms, struct abx_error *err);

/* A short lifetime, renewed until its worker is stopped, so that not even SIGKILL leaves a sandbox for long. */
struct lease {
	struct worker worker;
	const struct connection *connection;
	int64_t seconds; /* 0 if the provider does not tell */
};

/* Where the provider cannot renew a sandbox, this does nothing. */
int lease_start(struct lease *lease, struct abx_error *err);
