/* POST /sandboxes/:id/fork: by the provider's own call, or through a checkpoint.  It makes all the copies or none. */
#pragma once

#include "engine/api/request.h"

int fork_sandbox(struct request *req, struct abx_error *err);
