/*
 * What MCP's messages mean.  The revisions that begin with initialize and the one that names itself in each request
 * are served side by side, so no message depends on an earlier one.
 */
#pragma once

#include "cli/mcp/tools.h"

enum mcp_error {
	MCP_NOT_JSON = -32700,
	MCP_BAD_REQUEST = -32600,
	MCP_NO_METHOD = -32601,
	MCP_BAD_PARAMS = -32602,
	MCP_BAD_VERSION = -32022,
};

/* One line from the client, as what it asks of the server: at most one of the last three. */
struct mcp_message {
	json_object *id;
	bool is_stateless; /* it is of a revision without initialize */

	json_object *reply;     /* to send at once */
	json_object *cancelled; /* the id of a request */
	struct tool_call call;  /* if it has a tool */
};

struct mcp_message protocol_read(const struct mcp_options *options, const char *line, size_t len);
void protocol_release(struct mcp_message *message);

/* The reply to a message whose call has ended. */
json_object *protocol_call_reply(const struct mcp_message *message);

json_object *protocol_refusal(json_object *id, enum mcp_error code, const char *text);
