/* Reading an answer of server-sent events. */
#pragma once

#include "cli/http.h"

/* Starts zeroed, but for the exchange, which it owns, and has_base64. */
struct sse {
	struct exchange *exchange;
	bool has_base64; /* then an event's "data" may be empty in the JSON, and lent as base64 */

	struct js_bytes base64;
	struct buf id; /* of the last event that had one */
	bool ended;    /* the engine said so; otherwise the answer just stopped */

	struct lines lines;
	bool is_error;
};

#define auto_sse __attribute__((cleanup(sse_release)))

void sse_release(struct sse *sse);

/* 1 with the next event's data, 0 when there is no more, and -1 for a failure or an error event. */
int sse_next(struct sse *sse, json_object **ret_event, struct abx_error *err);

/* After the last event that matters: read the rest, so that the connection can be used again.  Returns 0. */
int sse_finish(struct sse *sse);
