/*
 * One request of an SDK.  Its handler runs in a fiber, which is cancelled when the client hangs up: waits then fail,
 * the handler returns, and releasing its exchanges hangs up on the engine in turn.
 */
#pragma once

#include "cli/e2b/fiber.h"
#include "cli/e2b/memo.h"
#include "cli/http.h"
#include "engine/server/http.h"

/* Who may call a route, how its body comes, and what its errors look like. */
enum call_style {
	CALL_CONTROL, /* with the key; all the others with a sandbox's token */
	CALL_PLAIN,   /* envd's plain HTTP; the handler reads the body */
	CALL_UNARY,   /* Connect */
	CALL_STREAM,  /* Connect, in envelopes */
	CALL_CODE,    /* the interpreter */
};

struct call;

/* A handler replies and returns 0, or returns -1.  ABX_CONFLICT is E2B's 409 or already_exists. */
typedef int call_fn(struct call *call, struct abx_error *err);

struct call_route {
	const char *method, *path;
	enum call_style style;
	call_fn *handle;
};

struct call {
	const struct call_route *route;
	json_object *path, *query, *body;
	struct memo *memo;               /* of the sandbox that it is about, if any */
	const struct connection *engine; /* aimed at that sandbox */
	char *user;                      /* NULL for the default */
	int64_t timeout_ms;              /* 0 for none */
	int64_t keepalive_s;

	struct http *http; /* NULL once the client has gone, so a handler may use it only before its first wait */
	struct fiber *fiber;
	struct buf inbox, lent;
	bool body_ended, streaming, congested;
	struct watch keepalive;
	const char *keepalive_message;
};

/* These two are for the server, as is call_fail.  A call that is not started must be failed. */
void call_start(struct call *call);
void call_end(void *call);
void call_fail(struct call *call, const struct abx_error *err);

/* Lends the next part of the body; 0 is its end. */
ssize_t call_read(void *call, const void **ret_bytes, struct abx_error *err);

/* Each returns 0.  The answer is consumed, and NULL is no body. */
int call_reply(struct call *call, int status, json_object *answer);
int call_reply_text(struct call *call, int status, const char *type, struct buf *taken);

/* A reply whose body follows; length is -1 if unknown.  It is complete once the handler has returned 0. */
void call_stream(struct call *call, const char *type, int64_t length);

/* The same for messages: envelopes, or for the interpreter lines.  keepalive is the message that fills silences. */
void call_open_messages(struct call *call, const char *keepalive);

/* These wait while the client is behind.  The message is consumed. */
int call_write(struct call *call, const void *bytes, size_t len, struct abx_error *err);
int call_send(struct call *call, json_object *message, struct abx_error *err);

/* A message that is JSON already: text that needs no escaping, between two pieces. */
int call_send_between(
    struct call *call, const char *before, struct js_bytes text, const char *after, struct abx_error *err);

/* Until a fiber_wake.  -1 if the client has gone. */
int call_wait(int ms, struct abx_error *err);

/* Returns -1 with the error that becomes a 501. */
int call_unimplemented(struct abx_error *err, const char *what);
