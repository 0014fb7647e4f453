/* Moving raw bytes between a request and its provider, in constant memory.  Each of these ends in the reply. */
#pragma once

#include "engine/api/request.h"

/* Through a pipe: the request's body, or bytes, which are taken.  patience_ms is as for flow_start_piped. */
int transfer_send_body(
    struct request *req, const char *method, json_object *params, int64_t patience_ms, struct abx_error *err);
int transfer_send_bytes(
    struct request *req, const char *method, json_object *params, struct buf *bytes, struct abx_error *err);

/* The body again, but done is left to reply. */
int transfer_send_body_then(struct request *req, const char *method, json_object *params, int64_t patience_ms,
    op_done_fn *done, struct abx_error *err);

/* Through a pipe, into a reply of this content type. */
int transfer_receive(
    struct request *req, const char *method, json_object *params, const char *type, struct abx_error *err);

/* For plain EPP/1: the request's body as the base64 member key of params.  It waits on disk, since it must go in one
 * line. */
int transfer_send_spooled(
    struct request *req, const char *method, json_object *params, const char *key, struct abx_error *err);
