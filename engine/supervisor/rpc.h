/* JSON-RPC with one provider process: framing, deadlines, and every way in which that process can fail. */
#pragma once

#include "engine/server/loop.h"
#include "engine/store/catalog.h"

struct rpc_peer;

struct rpc_hooks {
	void (*lost)(const struct abx_error *err, void *arg); /* it is unusable, and its calls are about to fail */
	void (*recovered)(void *arg);                         /* it has answered after being in doubt */
};

/* The peer frees itself when its process is reaped.  The hooks stop with lost or rpc_close. */
struct rpc_peer *rpc_open(struct plugin *plugin, json_object *environment, json_object *secrets,
    const struct rpc_hooks *hooks, void *arg, struct abx_error *err);

/* Ask the process to exit, and insist. */
void rpc_close(struct rpc_peer *peer);

/* Kill it now.  Its calls fail with this code and with words that follow "the provider ID". */
void rpc_abort(struct rpc_peer *peer, enum abx_code code, const char *format, ...) printf_like(3);

/* A peer that works serially is not killed for silence while it has other work. */
void rpc_set_concurrent(struct rpc_peer *peer);

/* From a missed deadline until the next answer, or until it is killed for giving none. */
bool rpc_in_doubt(const struct rpc_peer *peer);
bool rpc_busy(const struct rpc_peer *peer);
size_t rpc_open_calls(struct rpc_peer *peer);
pid_t rpc_pid(const struct rpc_peer *peer);

/*
 * Send a request without blocking; params is borrowed, and method must outlive the call.  done never runs
 * before this returns.  It runs for the answer, the deadline or the peer's end; a late answer is dropped.
 */
void rpc_call(struct rpc_peer *peer, struct op *op, const char *method, json_object *params, int64_t timeout_ms,
    op_done_fn *done, void *arg);

/* The same, with one more member of the non-empty params: a string whose JSON text is the file fd, which is taken. */
void rpc_call_with_file(struct rpc_peer *peer, struct op *op, const char *method, json_object *params, const char *key,
    int fd, int64_t timeout_ms, op_done_fn *done, void *arg);

/* For a pending call: hear of its $/opened, move its deadline (0 for none), or notify the peer about it. */
void rpc_on_opened(struct op *op, void (*opened)(json_object *params, void *arg));
void rpc_set_deadline(struct op *op, int64_t timeout_ms);
void rpc_notify(struct op *op, const char *method, json_object *params);

/* At the call's deadline, run late with the error and go on waiting for a while: the answer must not be lost. */
void rpc_on_late(struct op *op, void (*late)(const struct abx_error *err, void *arg));

/* After such an error, the provider has not said whether the call took effect. */
bool rpc_outcome_unknown(const struct abx_error *err);

/* Whether err, which may be NULL, can mean that.  Many plugins say only "not found", of a sandbox as of a file. */
bool rpc_found_no_sandbox(const struct abx_error *err);

/* Put what is wrong with a result down to the provider.  Returns -1. */
int rpc_blame(struct abx_error *fault);

/* Someone who wants the notifications that carry a process_id. */
struct rpc_listener {
	const char *process_id; /* NULL while unknown: it then hears all that no other listener claims */
	void (*heard)(struct rpc_listener *listener, json_object *message, size_t size);
	void (*lost)(struct rpc_listener *listener, const struct abx_error *err); /* it must leave */

	struct rpc_peer *peer;
	bool paused;
	uint64_t cause;
	LIST_ENTRY(rpc_listener) entry;
};

void rpc_join(struct rpc_peer *peer, struct rpc_listener *listener);
void rpc_leave(struct rpc_listener *listener);

/* While a listener is paused and no call is open, the peer's output is not read. */
void rpc_pause(struct rpc_listener *listener, bool paused);
bool rpc_held_up(const struct rpc_peer *peer);

/* The process_id in a result or in params, as text, or NULL if it is unusable. */
const char *rpc_process_id(json_object *object);
