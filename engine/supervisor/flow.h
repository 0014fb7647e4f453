/* A call that moves bytes, whether they travel through pipes (flow_pipes.c) or notifications (flow_notices.c). */
#pragma once

#include "engine/supervisor/child.h"

/* Each may cancel the flow.  Only done is required; it comes last, and the flow is idle by then. */
struct flow_sink {
	void (*opened)(json_object *info, void *arg);
	void (*data)(enum epp_channel channel, const char *bytes, size_t len, void *arg);
	void (*writable)(void *arg);
	op_done_fn *done;
};

/* Embedded in its owner, who sets sink and arg and then starts it. */
struct flow {
	const struct flow_sink *sink;
	void *arg;
	bool opened;

	struct op op; /* cancel this to cancel the flow */
	void (*pause)(struct flow *flow, bool paused);
};

/* Hold the output back, or let it come again.  Some may still arrive. */
static inline void
flow_pause(struct flow *flow, bool paused)
{
	if (flow->op.finisher != NULL)
		flow->pause(flow, paused);
}

#define FLOW_PIPE(channel) (1U << (channel))

/*
 * Call method with a pipe for each of channels, which are added to params.  Once they are open, the provider may
 * keep the engine waiting for patience_ms at a time; 0 is for ever.
 */
int flow_start_piped(struct flow *flow, struct child *child, const char *method, json_object *params, unsigned channels,
    int64_t patience_ms, struct abx_error *err);

/* Feed an open piped flow.  After a short write, wait for the sink's writable. */
size_t flow_write(struct flow *flow, const char *bytes, size_t len);
void flow_end_input(struct flow *flow);

/* Call a plain method whose output comes as notifications.  Silence for patience_ms is ABX_COMMAND_TIMEOUT. */
void flow_start_noticed(
    struct flow *flow, struct child *child, const char *method, json_object *params, int64_t patience_ms);
