/* POST /prune: this home's overdue sandboxes, then its snapshots that have no name, then the provider's own finds. */
#pragma once

#include "engine/api/request.h"

int prune_provider(struct request *req, struct abx_error *err);
