/* An HTTP/1.1 server on the loop.  Bodies stream both ways with backpressure, and a hang-up is noticed at once. */
#pragma once

#include "engine/server/loop.h"

/* One request and its reply. */
struct http;

struct http_server {
	/* The headers are in.  Now or later, the owner reads the body or replies.  It may set the loop_cause. */
	void (*begin)(struct http *http);
	/* The reply was sent or the client has gone, and the exchange is no more.  Never called from an http_ function.
	 */
	void (*end)(void *owner);
};

/* Takes the listener, which must be on 127.0.0.1.  Returns its port. */
int http_serve(int listener, const struct http_server *server, struct abx_error *err);

/* Accept no more connections, close each after its answer, and call done once no exchange is left. */
void http_drain(watch_fn *done);
void http_close(void);

size_t http_exchanges(void);

/* How long there has been no exchange; 0 during one. */
int64_t http_idle_ms(void);

/* Counts the batches in which requests are read. */
uint64_t http_batch(void);

/* owner is the argument of every callback about this exchange. */
void http_own(struct http *http, void *owner);
const char *http_method(const struct http *http);
const char *http_path(const struct http *http); /* still percent-encoded */
const char *http_header(const struct http *http, const char *name);
bool http_has_header_prefix(const struct http *http, const char *prefix);
int http_status(const struct http *http); /* 0 until a reply has begun to leave */
bool http_client_gone(const struct http *http);
int64_t http_body_length(const struct http *http); /* -1 if it is chunked */

/* Percent-decoded text as a JSON string; NULL if that is not UTF-8. */
json_object *http_decode(const char *text, size_t len);

/* The query as an object of strings. */
json_object *http_query(const struct http *http, struct abx_error *err);

struct http_reader {
	/* Returns how much it took.  After less than len, nothing comes until http_read_more. */
	size_t (*data)(const char *bytes, size_t len, void *owner);
	void (*end)(void *owner);
};

/* A reply ends the reading: the rest of the body is discarded. */
void http_read(struct http *http, const struct http_reader *reader);
void http_read_more(struct http *http);

/* The body is taken.  This also replaces a stream of which nothing has left yet; later than that, it aborts it. */
void http_reply(struct http *http, int status, const char *type, struct buf *body);

/* Right after http_reply or http_stream. */
void http_add_header(struct http *http, const char *name, const char *value);

/*
 * Reply 200 with a body that follows; length is -1 if unknown.  Append to http_output, then flush.  A flush
 * that returns false asks the producer to wait until drained is called.  Only http_finish lets the client
 * see a complete body.
 */
void http_stream(struct http *http, const char *type, int64_t length, watch_fn *drained);
struct buf *http_output(struct http *http);
size_t http_backlog(const struct http *http);
bool http_flush(struct http *http);
void http_commit(struct http *http); /* what is in the output must arrive, even if a failure follows at once */
void http_finish(struct http *http);

struct http_upgrade {
	const char *protocol, *proof_header;
	/* The 101 has left.  fd is lent until http_end_upgraded; early is what the client has sent already. */
	void (*upgraded)(int fd, const char *early, size_t early_len, void *arg);
	watch_fn *hung_up;
};

/* Reply 101 and hand the socket over. */
void http_upgrade(struct http *http, const struct http_upgrade *upgrade, const char *proof, void *arg);
void http_end_upgraded(struct http *http);
