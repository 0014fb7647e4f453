/* What becomes of a command's output: one JSON answer, or server-sent events.  Both set up the request's flow. */
#pragma once

#include "engine/api/request.h"

#define OUTPUT_ENCODINGS JS_CHOICES("utf-8", "base64")

void output_collect(struct request *req, bool base64);

/* The same as text, with more members in an answer that is no error: describe appends each after a comma. */
typedef int output_describe_fn(json_object *result, const struct buf *out, struct buf *body, struct abx_error *err);
void output_collect_described(struct request *req, output_describe_fn *describe);

/* offsets are where the client expects stdout and stderr to start; a later start is reported as a gap. */
void output_stream(struct request *req, bool base64, const int64_t offsets[2]);

/* The same as text from the start, with more members in the exit event. */
void output_stream_described(struct request *req, output_describe_fn *describe);

/* The last event of any stream: "error" with err, or "end". */
void output_end_events(struct request *req, const struct abx_error *err);
