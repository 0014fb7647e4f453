/* The server's end of a WebSocket.  It answers pings and closes by itself. */
#pragma once

#include "engine/server/http.h"

struct websocket;

struct websocket_hooks {
	void (*message)(bool is_text, const char *bytes, size_t len, void *arg);
	watch_fn *drained; /* after websocket_send has returned false */
};

bool websocket_requested(const struct http *http);

/*
 * Reply 101 to such a request.  Messages may be sent at once.  When the socket is done with, the exchange ends
 * as any other does, and its owner frees the WebSocket.
 */
struct websocket *websocket_accept(struct http *http, const struct websocket_hooks *hooks, void *arg);
void websocket_free(struct websocket *websocket);

/* A binary message.  False asks the sender to wait for drained. */
bool websocket_send(struct websocket *websocket, const char *bytes, size_t len);
size_t websocket_backlog(const struct websocket *websocket);

/* Stop reading, or go on.  A few more messages may still arrive. */
void websocket_pause(struct websocket *websocket, bool paused);

/* Close once all that was sent has left.  A long reason is cut. */
void websocket_close(struct websocket *websocket, uint16_t code, const char *reason);
