/* Creating a sandbox. */
#pragma once

#include "cli/e2b/call.h"

call_fn create_v1, create_v2;
