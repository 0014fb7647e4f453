/* A command's events, read step by step, on the terms of check.h. */
#pragma once

#include "cli/contract/box.h"
#include "cli/sse.h"

struct stream {
	struct sse sse;
	const char *pid;
	struct buf out, err;
	int64_t exit_code;
	unsigned exit_count;
};

/* Releasing one that has not ended hangs up. */
#define auto_stream __attribute__((cleanup(stream_release)))

void stream_release(struct stream *stream);

/* These return once the first event has come.  The arguments of stream_start are those of box_script. */
struct stream stream_open(const struct http_request *request);
#define stream_start(...) \
	stream_open(REQUEST("POST", "/commands/stream", .body = box_script(__VA_ARGS__, JS_STR("encoding", "base64"))))

/* Read until stdout holds this text. */
void stream_await(struct stream *stream, const char *text);

/* Read to the end, and give stdout, stderr and exit_code as commands/run would. */
json_object *stream_finish(struct stream *stream);

/* "/processes/PID" and then rest. */
const char *stream_route(const struct stream *stream, const char *rest);

/* The next event of any stream, or NULL if there is none. */
json_object *stream_next_event(struct sse *sse);
