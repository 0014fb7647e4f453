/* Adding abx to the file in which an MCP client lists its servers. */
#pragma once

#include "cli/command.h"

/* The handler of abx mcp install. */
int install_entry(struct invocation *inv, struct abx_error *err);
