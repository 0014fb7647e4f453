/* The gateway: E2B's control plane, envd and code interpreter on one port, as a client of the engine. */
#pragma once

#include "cli/connection.h"

#define GATEWAY_KEY_PREFIX "e2b_"

extern struct gateway {
	const struct connection *connection;
	const char *template; /* what the SDKs' default templates stand for */
	char key[sizeof(GATEWAY_KEY_PREFIX) + 40];
} gateway;

/* Make a key, and serve on the loop once that runs.  Returns the port; 0 asks for any. */
int gateway_open(int port, struct abx_error *err);
void gateway_close(void);
