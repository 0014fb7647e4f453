/* The gateway's routes.  Each table is in the file of its name, and ends with an empty row. */
#pragma once

#include "cli/e2b/call.h"

extern const struct call_route control_routes[], listing_routes[], snapshots_routes[];
extern const struct call_route process_routes[], files_routes[], transfer_routes[], watcher_routes[];
extern const struct call_route interpreter_routes[], contexts_routes[];
