/* OpenSandbox's lifecycle API: where it is, and what it says of a sandbox. */
#pragma once

#include "plugins/cloud/cloud.h"

#define SERVER_SLOW_MS 170000 /* the Docker runtime answers only when the work is done */

extern struct server {
	struct cloud api;
	const char *scheme;
	bool proxies;
	int64_t ready_ms;
} server;

int server_configure(json_object *config, struct abx_error *err);

/* A request whose path starts with /sandboxes/{}.  ABX_NO_SANDBOX only if the server itself says so. */
json_object *server_ask(const char *id, struct cloud_request request, struct abx_error *err);
int server_tell(const char *id, struct cloud_request request, struct abx_error *err);
json_object *server_describe(const char *id, struct epp_call *call, struct abx_error *err);

/* The state of a sandbox or a snapshot, and the server's reason for it. */
const char *server_state(json_object *resource);
const char *server_reason(json_object *resource);

/* An error, which says what to do, unless the sandbox is running. */
int server_check_running(json_object *sandbox, struct abx_error *err);

/* The sandbox, once it has left the states that pass by themselves, and the state `leaving` if that is given. */
json_object *server_settle(const char *id, const char *leaving, struct epp_call *call, struct abx_error *err);

/* {url, headers} of a sandbox's port. */
json_object *server_endpoint(const char *id, int64_t port, struct epp_call *call, struct abx_error *err);

/* One page of a list.  *page, which starts at 1, becomes the next one, or 0 after the last. */
json_object *server_page(const char *path, int64_t *page, struct epp_call *call, struct abx_error *err);
