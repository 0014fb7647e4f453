/* GET .../files/watch: a provider's file events, as server-sent events. */
#pragma once

#include "engine/api/request.h"

int events_start(struct request *req, struct abx_error *err);
