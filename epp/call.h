/* Inside the runtime: a call in progress, and the carriers that move its bytes. */
#pragma once

#include <bsd/sys/queue.h>
#include <stdatomic.h>

#include "epp/plugin.h"

struct call;

struct carrier {
	int (*open)(struct call *call, json_object *info, struct abx_error *err);
	int (*write)(struct call *call, enum epp_channel channel, const char *bytes, size_t len, struct abx_error *err);
	ssize_t (*read)(struct call *call, char *bytes, size_t capacity, struct abx_error *err);
	/* Optional: move some of len bytes from fd, or to it for EPP_IN, and count them. */
	ssize_t (*splice)(struct call *call, enum epp_channel channel, int fd, size_t len);
	size_t (*waiting)(struct call *call); /* with splice: as epp_await_input */
	/* Optional, for a call that did not come on stdin. */
	void (*answer)(struct call *call, const struct abx_error *err);
};

struct call {
	struct epp_call public;
	LIST_ENTRY(call) entry;
	json_object *request;
	int64_t id;
	bool answered, opened, has_input;
	const struct carrier *carrier;
	void *carried; /* the carrier's own state */

	/* Set by the reading thread, which then makes the matching descriptor readable. */
	_Atomic int64_t sent; /* the count from $/sent, or -1 */
	atomic_bool cancelled;
	int sent_fd;
};

static inline struct call *
call_of(struct epp_call *public)
{
	return container_of(public, struct call, public);
}

/* Send a notification; params is consumed. */
void serve_notify(const char *method, json_object *params);

/* The provider's own method of that name, or NULL. */
const struct epp_method *serve_find(const char *name);

/* Run method with the named pipes in its params, if there are any. */
int pipes_run(struct call *call, const struct epp_method *method, struct abx_error *err);

/* The runtime's stand-in for a plain method, if the provider has what that takes; or NULL. */
const struct epp_method *plain_find(const char *name);
