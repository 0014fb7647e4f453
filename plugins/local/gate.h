/*
 * A sandbox's ports on the host's loopback.  Any user of the machine can connect there, so a connection passes
 * only if its first HTTP request carries the sandbox's secret; after that it is raw bytes, WebSockets included.
 */
#pragma once

#include "epp/js.h"

#define GATES_MAX 64

struct gates {
	char secret[41];
	size_t count;
	struct gate {
		int port, host_port;
		pid_t pid;
	} items[GATES_MAX];
};

/* {url, headers} for a port.  Each gate is a child that dies with the keeper; dir is the sandbox's folder. */
json_object *gates_open(struct gates *gates, int port, int dir, struct abx_error *err);
void gates_close(struct gates *gates);
