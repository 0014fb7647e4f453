/* A sandbox can end unseen, as in a reboot.  Before a request is refused for lack of room, its provider is asked. */
#pragma once

#include "engine/api/request.h"

/* Whether a census has begun, because count more would not fit.  It then runs the request again, but only once. */
bool census_if_full(struct request *req, int64_t count);
