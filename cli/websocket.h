/* The client's end of a WebSocket to the engine.  Only opening it blocks. */
#pragma once

#include "cli/connection.h"

#define WEBSOCKET_NORMAL 1000

struct websocket {
	int fd;
	struct buf received; /* the bytes of all messages, for the caller to empty */
	bool closed;
	uint16_t close_code;
	struct buf close_reason;

	struct wslay_event_context *context;
};

#define auto_websocket __attribute__((cleanup(websocket_release)))

/* route, with its query, is below the connection's sandbox.  A refusal is the engine's own error. */
int websocket_open(
    struct websocket *websocket, const struct connection *connection, const char *route, struct abx_error *err);
void websocket_release(struct websocket *websocket);

void websocket_queue(struct websocket *websocket, bool is_text, const char *bytes, size_t len);
bool websocket_has_unsent(const struct websocket *websocket);

/* Send and receive what the socket allows now. */
int websocket_work(struct websocket *websocket, struct abx_error *err);
