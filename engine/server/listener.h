/* The listening socket.  A client that cannot be served, even for lack of descriptors, is told so at once. */
#pragma once

#include <netinet/in.h>

#include "epp/error.h"

#define RETRY_AFTER_S "5"

/* On loopback; port 0 leaves the choice to the kernel. */
int listener_open(int port, struct abx_error *err);

/* Takes fd, which must be on 127.0.0.1, and returns its port.  admit takes a connection, or returns false. */
int listener_start(int fd, bool (*admit)(int fd, const struct sockaddr_in *client), struct abx_error *err);
void listener_stop(void);
