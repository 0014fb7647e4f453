/* GET .../terminal: a WebSocket joined to a terminal in the sandbox. */
#pragma once

#include "engine/api/request.h"

int terminal_start(struct request *req, struct abx_error *err);
