/* A sandbox's way out, as its keeper runs it: pasta carries the traffic, and a firewall decides which. */
#pragma once

#include "epp/js.h"

/*
 * Connect the sandbox, in which nothing but its guest has run yet.  order is {reach, allow, path}, or NULL for no
 * network.  The helpers run as user, an id inside.  Even after a failure, network_stop must follow.
 */
int network_start(json_object *order, pid_t guest, uid_t user, struct abx_error *err);

/* Readable when network_tend has work; -1 without a network. */
int network_fd(void);

/* Follow the host's addresses, and replace a pasta that has died.  After a failure the sandbox must end. */
int network_tend(struct abx_error *err);

void network_stop(void);
