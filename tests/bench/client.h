/* An HTTP client that costs next to nothing: one kept-alive connection to the engine.  Any failure exits. */
#pragma once

#include "epp/js.h"

struct reply {
	size_t len;
	char tail[4096]; /* the end of the body, as a string */
};

/* Connect to the engine of $ABX_HOME. */
void client_connect(void);

/* body may be NULL.  The reply is lent until the next request. */
const struct reply *client_request(const char *method, const char *path, const char *body);
void client_upload(const char *path, const char *file);

/* Turn the connection into a terminal's WebSocket.  Then type one key at a time, and get its echo. */
void client_open_terminal(const char *path);
char client_type(char key);
