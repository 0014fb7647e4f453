/* The way to execd, the daemon in each sandbox, and its streams of events. */
#pragma once

#include "plugins/cloud/feed.h"
#include "plugins/cloud/shell.h"

/* One sandbox's execd, for one call. */
struct execd {
	struct shell shell;
	struct cloud cloud;
	json_object *route; /* what cloud points into */
	struct cloud_pair *headers;
};

typedef int execd_method_fn(struct execd *execd, struct epp_call *call, struct abx_error *err);

/* Run a method on the call's sandbox.  If execd is out of reach because it is gone or paused, the error says that. */
int execd_serve(execd_method_fn *method, struct epp_call *call, struct abx_error *err);

/* Wait until the execd of a running sandbox answers. */
int execd_await(const char *id, struct epp_call *call, struct abx_error *err);

/* 1 with the next of the events that have come, or 0.  It replaces *event, which starts as NULL. */
int execd_next_event(struct feed *events, json_object **event, struct abx_error *err);
