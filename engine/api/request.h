/* An API request, as a route's handler sees it.  All that it owns is cancelled and freed when the client goes. */
#pragma once

#include "engine/server/http.h"
#include "engine/supervisor/flow.h"
#include "engine/supervisor/session.h"

struct request;

/* What the router prepares before the handler runs. */
enum route_scope {
	ROUTE_ENGINE,   /* nothing */
	ROUTE_ACCOUNT,  /* account */
	ROUTE_PROVIDER, /* a ready child too: that of the sandbox's session if there is one */
	ROUTE_SANDBOX,  /* a connected session too */
};

struct route {
	const char *method, *path; /* after /v1; ":name" matches one segment */
	enum route_scope scope;
	uint64_t needs; /* any one of these capabilities */
	/* Reply, start something that will, or return -1.  It runs again if the session has to be rebuilt. */
	int (*handle)(struct request *req, struct abx_error *err);
	const char *call; /* instead of a handler: the provider's method, which needs only the sandbox's id */
	/* For request_answer: the body for the provider's result, or else {"ok":true}; and a status other than 200. */
	json_object *(*convert)(json_object *result, struct abx_error *err);
	int status;
	bool raw_body; /* the handler reads the body itself */
	/* Optional: refuse the request before the provider hears of it. */
	int (*check)(struct request *req, struct abx_error *err);
};

struct request {
	struct http *http;
	const struct route *route;
	json_object *path, *query, *body; /* path holds the ":name" segments */
	const char *sandbox_id;

	struct account *account;
	struct session *session;
	struct child *child;
	json_object *record; /* the sandbox's, if this request had to connect */
	json_object *envd;   /* the session's, once child is the envd client of a hybrid plugin */

	struct op op;
	struct flow flow;
	void *state; /* the handler's */

	void (*state_free)(void *state);
	op_done_fn *after_upload;
	json_object *connection;
	struct buf unparsed_body;
	int64_t began_us;
	const char *error_code;
	struct abx_error *unreached; /* what envd's client said, while the plugin is asked about the sandbox */
	unsigned connects_seen;
	bool connected;
};

/* Put a request that has ended in the log and the metrics. */
void request_record(const struct request *req);
void request_free(struct request *req);

/* Give the request zeroed state of this size, in place of any that it had.  release, if not NULL, empties it. */
void *request_new_state(struct request *req, size_t size, void (*release)(void *state));

/* Wait for what the route's scope asks for, then run the handler. */
void request_run(struct request *req);

/* ABX_UNSUPPORTED unless the provider has any one of needs. */
int request_require(struct request *req, uint64_t needs, struct abx_error *err);

/* params for a call about this sandbox. */
#define request_params(req, ...) \
	js_object(JS_STR("sandbox_id", (req)->sandbox_id), \
	    JS_OPTIONAL(JS_REF("envd", (req)->envd)) __VA_OPT__(, ) __VA_ARGS__)

/* Call the provider, with the request as done's argument.  params is consumed.  Returns 0, for a handler to return. */
int request_call(struct request *req, const char *method, json_object *params, op_done_fn *done);

/* Whether any of the requests that wait in this queue still has its client. */
bool request_awaits(struct op_queue *requests);

/* The client is backlog bytes behind: pause the flow.  One that cannot be paused fails here, far later. */
int request_hold_flow(struct request *req, size_t backlog, struct abx_error *err);
watch_fn request_resume_flow;

/* For a flow of JSON lines: add bytes to lines, and handle each object that is now whole. */
int request_each_line(struct request *req, struct lines *lines, const char *bytes, size_t len,
    int (*handle)(struct request *req, json_object *object, struct abx_error *err), struct abx_error *err);

/* body is consumed. */
void request_reply(struct request *req, int status, json_object *body);

/* The usual completion: it replies with the error, or as the route says.  What convert refuses is the provider's fault.
 */
op_done_fn request_answer;

/* If err says that the provider has forgotten the sandbox, and nothing has happened yet: connect once, and start over.
 */
bool request_retry(struct request *req, const struct abx_error *err);

/* Retry if that can help, or else reply with the error. */
void request_fail(struct request *req, const struct abx_error *err);

/* Fail with a call's err or, if that is NULL, with fault: what was wrong with its result. */
void request_fail_answer(struct request *req, const struct abx_error *err, struct abx_error *fault);

/* Note err for the log, and append {"error":{... without its two closing braces. */
void request_open_envelope(struct request *req, struct buf *out, const struct abx_error *err);
