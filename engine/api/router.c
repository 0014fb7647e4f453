#include "engine/api/router.h"

#include "engine/server/match.h"
#include "engine/supervisor/trace.h"

#define API_PREFIX "/v1"
#define JSON_BODY_MAX (16 * MIB)

static const struct route *const tables[] = { engine_routes, provider_routes, sandbox_routes, command_routes,
	process_routes, file_routes, code_routes, snapshot_routes };

static const char *bearer_token;

/* All refusals look alike, so that they teach a web page nothing. */
static int
check_guards(struct http *http, struct abx_error *err)
{
	const char *authorization = http_header(http, "Authorization");

	if (match_local_client(http) && authorization != NULL && has_prefix(authorization, "Bearer ") &&
	    match_secret(authorization + strlen("Bearer "), bearer_token))
		return 0;
	error_set(err, ABX_AUTHENTICATION, "the token is missing or wrong, or the request may be a web page's");
	return error_suggest(err,
	    "Send \"Authorization: Bearer TOKEN\", a loopback Host and no Origin. The token is in engine.json in the "
	    "abx "
	    "home, ~/.abx: read it again whenever the engine has restarted.");
}

static int
find_route(struct request *req, struct abx_error *err)
{
	const char *method = http_method(req->http), *path = http_path(req->http);

	for (size_t i = 0; i < countof(tables) && has_prefix(path, API_PREFIX); i++) {
		for (const struct route *route = tables[i]; route->method != NULL; route++) {
			if (!streq(route->method, method) || !match_path(route->path, path + strlen(API_PREFIX), NULL))
				continue;
			req->route = route;
			req->path = js_object();
			match_path(route->path, path + strlen(API_PREFIX), req->path);
			return (req->query = http_query(req->http, err)) == NULL ? -1 : 0;
		}
	}
	return error_set(err, ABX_NO_ROUTE, "there is no route %.16s %.200s", method, path);
}

/* Read the path's sandbox id, and the provider in front of it if there is one. */
static int
read_sandbox_id(struct request *req, char **ret_provider, struct abx_error *err)
{
	if (!js_has(req->path, "id"))
		return 0;
	if (js_read(req->path, err, JS_FIELD("id", &req->sandbox_id, .required = true)) < 0)
		return error_wrap(err, "the sandbox's id must be UTF-8 text");

	const char *colon = strchr(req->sandbox_id, ':');
	auto_free char *prefix = colon != NULL ? xcheck(strndup(req->sandbox_id, colon - req->sandbox_id)) : NULL;
	if (prefix != NULL && colon[1] != '\0' && catalog_has(prefix)) {
		req->sandbox_id = colon + 1;
		*ret_provider = take(&prefix);
	}
	return 0;
}

static const char *
connection_header(struct request *req)
{
	const char *header = http_header(req->http, "X-Abx-Connection");

	return header != NULL ? header : "";
}

/* Every route refuses a malformed header.  One that is known already needs no decoding. */
static int
check_connection_header(struct request *req, struct abx_error *err)
{
	if ((req->account = account_recall(connection_header(req), http_batch())) != NULL)
		return 0;
	return (req->connection = connection_decode(connection_header(req), err)) == NULL ? -1 : 0;
}

/* For a request that the remembered account does not settle. */
static int
decode_connection(struct request *req, struct abx_error *err)
{
	account_release(&req->account);
	if (req->connection == NULL)
		req->connection = connection_decode(connection_header(req), err);
	return req->connection == NULL ? -1 : 0;
}

/* in_body is the connection in a POST's body, and named the provider in the path; either may be NULL. */
static int
find_account(struct request *req, json_object *in_body, const char *named, struct abx_error *err)
{
	if (req->account != NULL && in_body == NULL && (named == NULL || streq(named, req->account->provider)))
		return 0;
	if (decode_connection(req, err) < 0)
		return -1;
	if ((req->account = account_get(in_body != NULL ? in_body : req->connection, named, err)) == NULL)
		return -1;
	if (in_body == NULL && named == NULL)
		account_remember(req->account, connection_header(req));
	return 0;
}

static int
attach_account(struct request *req, struct abx_error *err)
{
	auto_free char *named = NULL;
	json_object *connection = NULL;
	enum route_scope scope = req->route->scope;

	if (streq(req->route->method, "POST") &&
	    js_read(req->body, err, JS_FIELD("connection", &connection, .shape = JS_OBJECT)) < 0)
		return -1;
	if (read_sandbox_id(req, &named, err) < 0 || find_account(req, connection, named, err) < 0 ||
	    request_require(req, req->route->needs, err) < 0 ||
	    (req->route->check != NULL && req->route->check(req, err) < 0))
		return -1;

	if (req->sandbox_id != NULL)
		req->session = (scope == ROUTE_SANDBOX ? session_get : session_find)(req->account, req->sandbox_id);
	if (scope != ROUTE_ACCOUNT)
		req->child = child_ref(req->session != NULL ? req->session->child : req->account->child);
	return 0;
}

static int
parse_body(struct request *req, struct abx_error *err)
{
	auto_buf struct buf text = req->unparsed_body;

	req->unparsed_body = (struct buf){ 0 };
	if (text.len == 0 || strspn(buf_text(&text), " \t\r\n") == text.len)
		return 0;
	return (req->body = js_parse(text.data, text.len, err)) == NULL ? error_wrap(err, "the body") : 0;
}

static void
dispatch(void *owner)
{
	struct request *req = owner;
	struct abx_error err;

	if (parse_body(req, &err) < 0 ||
	    (req->route->scope == ROUTE_ENGINE ? decode_connection : attach_account)(req, &err) < 0)
		request_fail(req, &err);
	else
		request_run(req);
}

static int
check_body_size(int64_t size, struct abx_error *err)
{
	if (size <= (int64_t)JSON_BODY_MAX)
		return 0;
	return error_set(err, ABX_TOO_LARGE, "the body is over the limit of %zu MiB", JSON_BODY_MAX / MIB);
}

static size_t
collect_body(const char *bytes, size_t len, void *owner)
{
	struct request *req = owner;
	struct abx_error err;

	if (check_body_size((int64_t)(req->unparsed_body.len + len), &err) < 0)
		request_fail(req, &err);
	else
		buf_add(&req->unparsed_body, bytes, len);
	return len;
}

static void
begin(struct http *http)
{
	static const struct http_reader json_reader = { collect_body, dispatch };
	struct request *req = xalloc(sizeof(*req));
	struct abx_error err;

	req->http = http;
	req->began_us = monotonic_us();
	req->flow.arg = req;
	http_own(http, req);
	if (check_guards(http, &err) < 0 || trace_open(http_header(http, "X-Abx-Trace"), &loop_cause, &err) < 0 ||
	    check_connection_header(req, &err) < 0 || find_route(req, &err) < 0 ||
	    (!req->route->raw_body && check_body_size(http_body_length(http), &err) < 0))
		request_fail(req, &err);
	else if (req->route->raw_body)
		dispatch(req);
	else
		http_read(http, &json_reader);
}

static void
end(void *owner)
{
	request_record(owner);
	request_free(owner);
}

int
router_serve(int listener, const char *token, struct abx_error *err)
{
	static const struct http_server server = { begin, end };

	bearer_token = token;
	return http_serve(listener, &server, err);
}
