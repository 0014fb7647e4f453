/* GET .../files/list, to any depth: from a pipe where the provider can walk, and otherwise a folder at a time. */
#pragma once

#include "engine/api/request.h"

int listing_start(struct request *req, struct abx_error *err);
