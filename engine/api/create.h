/*
 * POST /sandboxes.  A creation outlives its request, so that a sandbox which nobody hears of is killed or, if the
 * request had an Idempotency-Key, kept for its repeat.
 */
#pragma once

#include "engine/api/request.h"

int create_sandbox(struct request *req, struct abx_error *err);

/* For others who create: the params of a sandbox.create that asks for nothing, and the check of a client's labels. */
json_object *create_default_params(const struct account *account);
int create_check_metadata(json_object *metadata, struct abx_error *err);
