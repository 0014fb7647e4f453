/* The way to execd, the daemon in each sandbox, and its streams of events. */
#pragma once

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

/* Its address may have changed. */
void execd_forget(const char *id);

struct execd_events {
	struct cloud_stream *stream;
	struct lines lines;
	bool ended;
};

#define auto_events __attribute__((cleanup(execd_events_release)))

void execd_events_release(struct execd_events *events);

/* 1 once more has come or the stream has ended, or 0 at the deadline. */
int execd_events_await(struct execd_events *events, int64_t deadline_ms, struct abx_error *err);

/* 1 with the next of the events that have come, or 0.  It replaces *event, which starts as NULL. */
int execd_events_next(struct execd_events *events, json_object **event, struct abx_error *err);
