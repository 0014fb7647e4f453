/* MCP on stdin and stdout.  This thread alone reads and writes; each call of a tool runs on a thread of its own. */
#pragma once

#include "cli/mcp/call.h"

/* Serve until stdin ends, stdout is closed or a signal comes.  Every call has ended when this returns. */
int server_run(const struct mcp_options *options, struct abx_error *err);
