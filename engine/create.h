/* POST /sandboxes.  A creation outlives its request, so that a sandbox which nobody hears of can be killed. */
#pragma once

#include "engine/request.h"

int create_sandbox(struct request *req, struct abx_error *err);
