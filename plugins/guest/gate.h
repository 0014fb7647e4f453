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

/* Whose gates they are, and how a gate's process reaches the guest: by dial(dir, socket), as with link_connect. */
struct gate_route {
	const char *provider_id, *sandbox_id;
	int (*dial)(int dir, const char *socket);
	int dir;
	const char *socket;
};

/* Answer "ports.url".  Each gate is a child that dies with the calling process. */
json_object *gates_open(
    struct gates *gates, const struct gate_route *route, json_object *params, struct abx_error *err);
void gates_close(struct gates *gates);
