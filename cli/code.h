/* Following a run of code.  Hanging up, by releasing the stream, interrupts it. */
#pragma once

#include "cli/sse.h"

/* Takes a string that the code has written to stdout (0) or stderr (1). */
typedef int code_sink_fn(int stream, json_object *text, void *arg, struct abx_error *err);

/* Read the answer of POST S/code/stream to its end.  Returns the exit event, or NULL. */
json_object *code_follow(struct sse *sse, code_sink_fn *sink, void *arg, struct abx_error *err);
