/* Terminals on a WebSocket whose binary messages are the keys and the screen.  Each lives as long as its call. */
#pragma once

#include "plugins/cloud/shell.h"
#include "plugins/cloud/websocket.h"

#define TERMINAL_TYPE "xterm-256color"

struct terminal_link {
	const struct shell *shell;
	char name[25];  /* unique, for a backend that wants one */
	char *given_id; /* owned; for a backend that picks its own */
	struct cloud_websocket *websocket;
};

/* A size is {cols, rows}. */
struct terminal_driver {
	/* Sets the link's websocket.  program is NULL for the backend's own shell. */
	int (*open)(struct terminal_link *link, const char *program, json_object *size, struct epp_call *call,
	    struct abx_error *err);
	int (*resize)(struct terminal_link *link, json_object *size, struct abx_error *err);
	const char *exit_code_key;               /* in a JSON text message, or in the reason for closing */
	void (*end)(struct terminal_link *link); /* optional; it also follows an open that failed */
	/* Optional: what goes before the keys in a message, and how much comes before the screen. */
	struct js_bytes keys_head;
	size_t (*measure_head)(struct js_bytes message);
};

/* clang-format off */
#define TERMINAL_METHODS(fn) \
	{ "pty.pipe", .run = (fn) }, { "pty.resize", .run = (fn) }, { "pty.close", .run = (fn) }
/* clang-format on */

/* As shell_serve, with those methods too. */
int terminal_serve(
    const struct shell *shell, const struct terminal_driver *driver, struct epp_call *call, struct abx_error *err);
