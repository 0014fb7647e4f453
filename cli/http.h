/* The engine's HTTP API, as blocking calls that stream in constant memory and heed interrupt.h. */
#pragma once

#include "cli/connection.h"
#include "engine/discovery.h"

/*
 * For a request whose answer names something that would have to be cleaned up, and for the clean-up itself.
 * After an interrupt, only the second kind is still sent.
 */
#define GRACE_START_MS 2000
#define GRACE_CLEANUP_MS 30000

struct http_request {
	const char *method;
	const char *route; /* below the connection's sandbox if it has one, else below /v1 */
	const char *path;  /* these two go into the query, where path is escaped */
	const char *query;
	json_object *body;
	bool streams_body; /* the body is given to exchange_write instead */
	const char *last_event_id;
	json_object **ret_error;            /* if set, gets the error object of a refusal */
	int grace_ms;                       /* how long to wait for the answer in spite of an interrupt */
	bool unseen;                        /* by --verbose and --trace */
	const struct engine_record *engine; /* by default, one is found or started */
};

struct exchange;

#define auto_exchange __attribute__((cleanup(exchange_release)))

/* A broken link to the engine is ABX_CONNECTION; any other error is the engine's answer.  connection may be NULL. */
struct exchange *exchange_start(
    const struct connection *connection, const struct http_request *request, struct abx_error *err);
#define exchange_open(connection, err, ...) \
	exchange_start(connection, &(struct http_request){ .method = __VA_ARGS__ }, err)

/* Releasing an exchange that is not finished hangs up, which the engine never takes for the end of a body. */
void exchange_release(struct exchange **slot);

/* Returns once the bytes are on their way. */
int exchange_write(struct exchange *exchange, const void *bytes, size_t len, struct abx_error *err);

/* Returns once the body's end is on its way too, so that the engine works on while the caller does. */
int exchange_end_body(struct exchange *exchange, struct abx_error *err);

/* Lends the next part of the answer; 0 is its end. */
ssize_t exchange_read(struct exchange *exchange, const void **ret_bytes, struct abx_error *err);

/* Of the whole answer; -1 if the engine has not said. */
int64_t exchange_length(const struct exchange *exchange);

/* From now on, once reads have waited this long in all, the answer ends there. */
void exchange_limit_wait(struct exchange *exchange, int ms);

/* End the body, and read the answer as JSON.  ret_answer may be NULL. */
int exchange_finish(struct exchange *exchange, json_object **ret_answer, struct abx_error *err);

/* A whole exchange. */
int http_send(const struct connection *connection, const struct http_request *request, json_object **ret_answer,
    struct abx_error *err);
#define http_call(connection, ret_answer, err, ...) \
	http_send(connection, &(struct http_request){ .method = __VA_ARGS__ }, ret_answer, err)

/* A whole exchange over a connection of its own; inv and sandbox are as for connection_open. */
int http_send_once(const struct invocation *inv, const char *sandbox, const struct http_request *request,
    json_object **ret_answer, struct abx_error *err);
#define http_ask(inv, sandbox, ret_answer, err, ...) \
	http_send_once(inv, sandbox, &(struct http_request){ .method = __VA_ARGS__ }, ret_answer, err)

/* Append at most len bytes of a file in the connection's sandbox, from offset on. */
int http_read_file(const struct connection *connection, const char *path, uint64_t offset, size_t len,
    struct buf *bytes, struct abx_error *err);

/* DELETE, even after an interrupt. */
int http_clean_up(const struct connection *connection, const char *route, struct abx_error *err);

/* Fill err from the engine's error envelope.  Returns -1. */
int http_error(json_object *envelope, struct abx_error *err);

/* Text as one part of a route, newly allocated. */
char *http_escape(const char *text);
