/*
 * POST /sandboxes.  A creation outlives its request, so that a sandbox which nobody hears of is killed or, if the
 * request had an Idempotency-Key, kept for its repeat.
 */
#pragma once

#include "engine/request.h"

int create_sandbox(struct request *req, struct abx_error *err);
