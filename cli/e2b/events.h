/* The events of a process, as envd streams them. */
#pragma once

#include "cli/e2b/call.h"

/* Opens the reply. */
int events_start(struct call *call, int64_t pid, struct abx_error *err);

enum events_channel { EVENTS_STDOUT, EVENTS_STDERR, EVENTS_PTY };

int events_base64(struct call *call, enum events_channel channel, struct js_bytes base64, struct abx_error *err);
int events_bytes(struct call *call, enum events_channel channel, const char *bytes, size_t len, struct abx_error *err);
int events_end(struct call *call, int64_t exit_code, struct abx_error *err);
