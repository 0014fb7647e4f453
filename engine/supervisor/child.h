/* The supervisor.  A child is a place for one provider process, which is started whenever someone needs it. */
#pragma once

#include "engine/store/connection.h"
#include "engine/supervisor/rpc.h"

/* How to start the children of one account, and how their last starts went.  It outlives them. */
struct launch {
	struct plugin *plugin;
	struct settings settings;
	unsigned early_deaths;
	int64_t not_before_ms;
};

struct child {
	/* These hold from child_await's done until the next return to the loop. */
	struct rpc_peer *peer;
	uint64_t capabilities; /* what the manifest allows and the handshake claims */
	unsigned generation;   /* counts the handshakes */
	bool lacks_connect;

	struct launch *launch;
	enum { CHILD_STOPPED, CHILD_BACKING_OFF, CHILD_STARTING, CHILD_READY } state;
	unsigned references;
	int64_t started_ms;
	struct op handshake;
	struct op_queue waiters;
	struct watch back_off;
	TAILQ_ENTRY(child) entry, among_all;

	bool was_lost;
	unsigned restarts;
	char *last_error;
};

struct child *child_new(struct launch *launch);
struct child *child_ref(struct child *child);
void child_release(struct child **slot); /* the last one closes the process */

bool child_ready(struct child *child);

/* Start the process if need be.  If it is ready, done runs before this returns. */
void child_await(struct child *child, struct op *op, op_done_fn *done, void *arg);

int64_t child_call_timeout_ms(const struct child *child);

/* [{provider, pid, memory_bytes, open_calls, restarts, last_error}] of those that run or have failed. */
json_object *child_describe_all(void);
size_t child_count(void); /* of those that run */

/* Close every process, as the engine stops. */
void child_close_all(void);
