/* --trace: the EPP messages that this command causes, fetched from the engine and shown on stderr. */
#pragma once

#include "cli/command.h"
#include "engine/discovery.h"

/* Turn it on if --trace or ABX_EPP_TRACE asks for it. */
int trace_begin(const struct invocation *inv, struct abx_error *err);

/* Turn it on without showing anything, and get the lines that nobody has had yet. */
void trace_record(void);
json_object *trace_fetch(void);

/* The X-Abx-Trace line for a request to this engine, which is followed from now on; NULL when off.  For any thread. */
const char *trace_header(const struct engine_record *engine);

/* Show what is left. */
void trace_end(void);
