/* A WebSocket client.  One thread at a time may receive, while any others send. */
#pragma once

#include "plugins/cloud/cloud.h"

struct cloud_websocket;

#define auto_websocket __attribute__((cleanup(cloud_websocket_release)))

/*
 * request is a GET, at an http or https URL.  protocol, if given, is a subprotocol that the server must accept.  Only
 * request->call is borrowed: cancelling it ends any wait.
 */
struct cloud_websocket *cloud_websocket_open(
    const struct cloud *cloud, const struct cloud_request *request, const char *protocol, struct abx_error *err);

/* Hangs up. */
void cloud_websocket_release(struct cloud_websocket **slot);

enum cloud_websocket_kind { CLOUD_WEBSOCKET_BINARY, CLOUD_WEBSOCKET_TEXT };

/* Always as one frame.  It blocks while the server is slow, for at most the request's silence_ms without progress. */
int cloud_websocket_send(struct cloud_websocket *websocket, enum cloud_websocket_kind kind, const void *bytes,
    size_t len, struct abx_error *err);

struct cloud_websocket_message {
	enum cloud_websocket_kind kind;
	struct js_bytes bytes; /* lent until the next receive, and followed by a NUL */
	int close_code;        /* not 0 for the server's last message, whose bytes are its reason */
};

/*
 * 1 with a whole message, of at most CLOUD_ANSWER_MAX, or 0 at the deadline, which is in monotonic_ms(): with 0 it
 * never waits, with INT64_MAX for ever.  Pings are answered meanwhile.  An end without a closing message is
 * ABX_CONNECTION.
 */
int cloud_websocket_receive(struct cloud_websocket *websocket, int64_t deadline_ms,
    struct cloud_websocket_message *ret_message, struct abx_error *err);

/* For an event loop: once receiving has given 0, it is worth trying again only when this is readable. */
int cloud_websocket_fd(const struct cloud_websocket *websocket);
