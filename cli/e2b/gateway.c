/* Admitting a request: its route, who sent it, and its headers. */
#include "cli/e2b/gateway.h"

#include "cli/e2b/request.h"
#include "cli/e2b/routes.h"
#include "cli/interrupt.h"
#include "engine/server/listener.h"
#include "engine/server/match.h"
#include "epp/text.h"

#define KEEPALIVE_DEFAULT_S 30

struct gateway gateway;

static const struct call_route *const tables[] = { process_routes, files_routes, transfer_routes, watcher_routes,
	interpreter_routes, contexts_routes, control_routes, listing_routes, snapshots_routes };

/* One without a handler stands for all that is not implemented. */
static const struct call_route *
find_route(struct http *http)
{
	static const struct call_route other[] = { { .style = CALL_CONTROL }, { .style = CALL_PLAIN },
		{ .style = CALL_UNARY } };

	for (size_t i = 0; i < countof(tables); i++)
		for (const struct call_route *route = tables[i]; route->method != NULL; route++)
			if (streq(route->method, http_method(http)) && match_path(route->path, http_path(http), NULL))
				return route;
	if (http_header(http, "Connect-Protocol-Version") != NULL)
		return &other[CALL_UNARY];
	return &other[http_header(http, "X-API-Key") != NULL ? CALL_CONTROL : CALL_PLAIN];
}

static int
refuse(struct abx_error *err, const char *wanted)
{
	return error_set(err, ABX_AUTHENTICATION,
	    "abx's E2B gateway needs %s, a loopback Host and no Origin. Each start of it makes a new key", wanted);
}

static int
admit_by_key(struct call *call, struct abx_error *err)
{
	const char *id = NULL;

	if (!match_secret(http_header(call->http, "X-API-Key"), gateway.key))
		return refuse(err, "its key in X-API-Key");
	if (js_read(call->path, err, JS_FIELD("id", &id, .required = js_has(call->path, "id"))) < 0)
		return -1;
	call->memo = id != NULL ? memo_get(id) : NULL;
	return 0;
}

static bool
has_signed(const struct memo *memo, const void *url)
{
	return token_signed(&memo->token, url);
}

/* Such a URL names no sandbox, so the signature has to. */
static int
admit_by_signature(struct call *call, struct abx_error *err)
{
	struct signed_url url = { .path = "", .operation = streq(call->route->method, "GET") ? "read" : "write" };
	int64_t expires_s = INT64_MAX;

	if (js_read(call->query, err, JS_FIELD("signature", &url.signature), JS_FIELD("path", &url.path),
		JS_FIELD("username", &url.user), JS_FIELD("signature_expiration", &url.expiration)) < 0)
		return -1;
	if ((call->memo = memo_find(has_signed, &url)) == NULL)
		return error_set(err, ABX_AUTHENTICATION, "invalid signature");
	if (url.expiration != NULL && (!text_to_int(url.expiration, &expires_s) || expires_s < wall_ms() / 1000))
		return error_set(err, ABX_AUTHENTICATION, "signature is already expired");
	return 0;
}

static int
admit_by_token(struct call *call, struct abx_error *err)
{
	const char *id = http_header(call->http, "E2b-Sandbox-Id"), *port = http_header(call->http, "E2b-Sandbox-Port");
	struct token token = token_of(id ?: "");

	if (id == NULL && call->route->handle != NULL && streq(call->route->path, "/files") &&
	    js_has(call->query, "signature"))
		return admit_by_signature(call, err);
	/* The SDKs send only the second to the interpreter's contexts. */
	if (!is_set(id) ||
	    (!match_secret(http_header(call->http, "X-Access-Token"), token.text) &&
		!match_secret(http_header(call->http, "E2b-Traffic-Access-Token"), token.text)))
		return refuse(err, "E2b-Sandbox-Id with that sandbox's X-Access-Token");
	if (port != NULL && list_index(JS_CHOICES("49983", "49999"), port) < 0)
		return call_unimplemented(err, "reaching a sandbox's own ports");
	call->memo = memo_get(id);
	return 0;
}

static int
read_headers(struct call *call, struct abx_error *err)
{
	auto_json json_object *numbers =
	    js_object(JS_STR("Connect-Timeout-Ms", http_header(call->http, "Connect-Timeout-Ms")),
		JS_STR("Keepalive-Ping-Interval", http_header(call->http, "Keepalive-Ping-Interval")));
	const char *user = NULL, *type = http_header(call->http, "Content-Type");

	if (type != NULL &&
	    (has_prefix(type, "application/proto") || has_prefix(type, "application/connect+proto") ||
		has_prefix(type, "application/grpc")))
		return call_unimplemented(err, "protobuf: use Connect with JSON");
	if (js_read_text(numbers, err,
		JS_FIELD("Connect-Timeout-Ms", &call->timeout_ms, .max = (int64_t)INT32_MAX * 1000),
		JS_FIELD("Keepalive-Ping-Interval", &call->keepalive_s, .min = 1, .max = INT32_MAX)) < 0 ||
	    js_read(call->query, err, JS_FIELD("username", &user)) < 0)
		return -1;
	if (!is_set(user))
		return request_user(http_header(call->http, "Authorization"), &call->user, err);
	call->user = xstrdup(user);
	return 0;
}

static int
admit(struct call *call, struct abx_error *err)
{
	const struct call_route *route = call->route;

	if (!match_local_client(call->http))
		return refuse(err, "a key or a token");
	if (route->handle != NULL)
		match_path(route->path, http_path(call->http), call->path);
	if ((call->query = http_query(call->http, err)) == NULL ||
	    (route->style == CALL_CONTROL ? admit_by_key : admit_by_token)(call, err) < 0)
		return -1;
	if (route->handle == NULL) {
		auto_free char *what = xformat("%.16s %.200s", http_method(call->http), http_path(call->http));

		return call_unimplemented(err, what);
	}
	call->engine = call->memo != NULL ? &call->memo->engine : gateway.connection;
	return read_headers(call, err);
}

static void
begin(struct http *http)
{
	struct call *call = xalloc(sizeof(*call));
	struct abx_error err;

	*call = (struct call){
		.route = find_route(http), .path = js_object(), .keepalive_s = KEEPALIVE_DEFAULT_S, .http = http
	};
	http_own(http, call);
	if (admit(call, &err) < 0)
		call_fail(call, &err);
	else
		call_start(call);
}

int
gateway_open(int port, struct abx_error *err)
{
	static const struct http_server server = { begin, call_end };
	int listener = listener_open(port, err);

	if (listener < 0)
		return -1;
	token_make_key();
	loop_init();
	interrupt_waiter = fiber_wait;
	return http_serve(listener, &server, err);
}

void
gateway_close(void)
{
	listener_stop();
	http_close();
	fiber_end_all();
	interrupt_waiter = NULL;
}
