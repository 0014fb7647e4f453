/* Asking again until something is ready. */
#pragma once

#include "plugins/cloud/cloud.h"

/* -1 if the call, which may be NULL, is cancelled meanwhile. */
int cloud_sleep(struct epp_call *call, int64_t ms, struct abx_error *err);

/*
 *	struct cloud_poll poll = { "the server to start", 60000, .call = call };
 *	while ((ready = is_running(id, err)) == 0)
 *		if (cloud_poll_pause(&poll, err) < 0)
 *			return -1;
 */
struct cloud_poll {
	const char *what;
	int64_t limit_ms;
	int64_t first_ms, longest_ms; /* the pauses grow from one to the other; by default 20 and 1000 */
	struct epp_call *call;
	int64_t deadline_ms; /* set by the first pause */
};

/* ABX_PROVIDER_TIMEOUT once the limit has passed. */
int cloud_poll_pause(struct cloud_poll *poll, struct abx_error *err);
