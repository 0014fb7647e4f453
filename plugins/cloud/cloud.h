/*
 * HTTP for providers: blocking calls that any thread may make, over connections that all threads share.
 *
 *	auto_json json_object *server = cloud_json(&acme,
 *	    &(struct cloud_request){ "GET", "/servers/{}", CLOUD_ARGS(id), .call = call }, err);
 *
 * TLS is verified.  A redirect is an error, so no secret follows one.  A request that is not safe to repeat is sent at
 * most once.  The proxy and CA variables apply if the manifest passes them through; doc/providers.md lists them.
 */
#pragma once

#include "epp/plugin.h"

#define CLOUD_ANSWER_MAX (16 * MIB) /* of an answer that is read whole */
#define CLOUD_SILENCE_MS 30000
#define CLOUD_FOREVER (-1)

/* A header or a query parameter.  One whose value is NULL is left out; a list ends at a NULL name. */
struct cloud_pair {
	const char *name, *value;
	bool secret; /* masked in errors */
};

#define CLOUD_ARGS(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define CLOUD_PAIRS(...) ((const struct cloud_pair[]){ __VA_ARGS__, { 0 } })
#define CLOUD_PAIR(name, value) ((struct cloud_pair){ name, value, false })
#define CLOUD_SECRET(name, value) ((struct cloud_pair){ name, value, true })

/* What came back, apart from a streamed body.  It starts as { 0 }. */
struct cloud_reply {
	int status;      /* 0 if no answer came */
	struct buf head; /* for cloud_header */
	struct buf body;
};

#define auto_reply __attribute__((cleanup(cloud_reply_release)))

void cloud_reply_release(struct cloud_reply *reply);
const char *cloud_header(const struct cloud_reply *reply, const char *name); /* lent, or NULL */

struct cloud_message;

/* Where requests go.  It is plain data and owns nothing: make one in configure(), or on the stack for one call. */
struct cloud {
	const char *name; /* as errors call it: "the Hetzner API" */
	const char *url;  /* http or https, a host, and any port and path prefix */
	const struct cloud_pair *headers;

	const char *unix_socket; /* dial this instead */
	const char *connect_to;  /* or this host:port; the Host header and the certificate's name stay the URL's */
	const char *proxy;       /* instead of the environment's; "" is none */
	const char *ca_pem;      /* trust only this */
	const char *certificate_pem, *key_pem;
	bool unverified; /* only where the user's own settings say so: accept any certificate */

	/* Optional.  Runs before each attempt, to add headers with cloud_add_header (message.h). */
	int (*sign)(const struct cloud *cloud, struct cloud_message *message, struct abx_error *err);
	/* Optional.  Refines an error that came with a status; body is NULL if it is not JSON. */
	void (*explain)(const struct cloud *cloud, int status, json_object *body, struct abx_error *err);
	void *arg; /* for those two */
};

enum cloud_repeat {
	CLOUD_BY_METHOD, /* GET, HEAD, PUT and DELETE are repeated after 429, 5xx or a lost connection */
	CLOUD_SAFE,
	CLOUD_ONCE,
};

struct cloud_request {
	const char *method;
	const char *path;        /* the program's own text, in which each {} stands for the next of args */
	const char *const *args; /* each is escaped as one segment; "", "." and ".." are refused */
	const struct cloud_pair *query, *headers;

	/* The body is at most one of these.  Bytes and streams are by default application/octet-stream. */
	json_object *json;
	struct js_bytes bytes;
	bool streams_body;        /* it comes by cloud_write, and is never repeated */
	int64_t stream_size;      /* if above 0, sent as Content-Length instead of chunks */
	const char *content_type; /* "" is none */

	struct epp_call *call; /* cancelling it ends the request; leave it out to clean up after a cancelled call */
	enum cloud_repeat repeat;
	int64_t silence_ms;        /* give up when nothing moves for so long: CLOUD_SILENCE_MS if 0, or CLOUD_FOREVER */
	enum abx_code not_found;   /* what 404 means; by default ABX_NO_RESOURCE */
	bool is_signed_link;       /* path came from a server, with its query, and is sent as it is */
	const char *about;         /* for hooks, such as the name of the action to sign */
	struct cloud_reply *reply; /* optional: gets the status and headers, of a failure too, and a whole body */
};

/*
 * Any status but 2xx is an error with the server's own message:
 *	400, 409, 422  ABX_BAD_VALUE	401, 403  ABX_AUTHENTICATION	402, 429  ABX_QUOTA	404  not_found
 *	408, 504  ABX_PROVIDER_TIMEOUT	413  ABX_TOO_LARGE		501  ABX_UNSUPPORTED	others  ABX_PROVIDER
 * No answer is ABX_NETWORK if nothing was sent, ABX_CONNECTION if it was, and ABX_PROVIDER_TIMEOUT after silence.
 */
int cloud_send(const struct cloud *cloud, const struct cloud_request *request, struct abx_error *err);

/* The answer, an object or an array.  An empty or null one gives {}. */
json_object *cloud_json(const struct cloud *cloud, const struct cloud_request *request, struct abx_error *err);

/* The same of a reply that is in hand. */
json_object *cloud_parse(const struct cloud *cloud, const struct cloud_reply *reply, struct abx_error *err);

/* As js_read, but a fault is the server's.  An answer of NULL, whose request has failed, keeps its error. */
#define cloud_expect(cloud, answer, err, ...) cloud_read_fields(cloud, answer, JS_FIELDS(__VA_ARGS__), err)

int cloud_read_fields(
    const struct cloud *cloud, json_object *answer, const struct js_field *fields, struct abx_error *err);

/* The member at a path such as "status.phase", lent: as it is or NULL, and as text or "".  A NULL path is the whole. */
json_object *cloud_member(json_object *object, const char *path);
const char *cloud_text(json_object *object, const char *path);

/* Answer provider.doctor by trying the provider's sandbox.list. */
int cloud_doctor(const struct cloud *cloud, epp_method_fn *list, struct epp_call *call, struct abx_error *err);

/* For configure(): ABX_CONFIG, naming the setting, unless url is fit for a struct cloud. */
int cloud_check_url(const char *setting, const char *url, struct abx_error *err);

/*
 * Streams.  Bytes move only inside these calls, so a slow caller slows the server.  Releasing a stream before its end
 * hangs up.  A stream keeps copies of the two structs, and borrows what they point to; one that is only read needs
 * no more than cloud->name and request->call once it is open.
 */
struct cloud_stream;

#define auto_stream __attribute__((cleanup(cloud_stream_release)))

void cloud_stream_release(struct cloud_stream **slot);

/* Returns once a 2xx status has come or, with streams_body, once the body is wanted. */
struct cloud_stream *cloud_open(const struct cloud *cloud, const struct cloud_request *request, struct abx_error *err);

/* From now on, cancelling call ends the stream: for a request whose start had to be seen through. */
void cloud_stream_follow(struct cloud_stream *stream, struct epp_call *call);

int cloud_write(struct cloud_stream *stream, const void *bytes, size_t len, struct abx_error *err);

/* End the request's body, and read the whole answer into request->reply. */
int cloud_finish(struct cloud_stream *stream, struct abx_error *err);

/* Lends the next bytes until the next call.  0 only at the end of a whole body; a cut one is ABX_CONNECTION. */
ssize_t cloud_read(struct cloud_stream *stream, const void **ret_bytes, struct abx_error *err);

/* 1 once cloud_read will not block, or 0 at the deadline, which is in monotonic_ms(). */
int cloud_await(struct cloud_stream *stream, int64_t deadline_ms, struct abx_error *err);

/*
 * Ask to switch to another protocol ("tcp", "websocket"), and return a non-blocking socket that carries it in the
 * clear, whatever TLS or proxy lies beneath.  Closing it hangs up.  shutdown(SHUT_WR) is passed on to TCP, which a
 * TLS server may take for a hang-up.
 */
int cloud_upgrade(
    const struct cloud *cloud, const struct cloud_request *request, const char *protocol, struct abx_error *err);
