#include "plugins/opensandbox/execd.h"

#include <pthread.h>

#include "plugins/cloud/wait.h"
#include "plugins/opensandbox/server.h"

#define EXECD_PORT 44772
#define EVENT_MAX (64 * MIB)
#define PING_SILENCE_MS 3000
#define ROUTES_MAX 4096

/* On Docker a route is a port of the host with no token, which a later sandbox may get.  So it is trusted briefly. */
#define ROUTE_LIFE_MS 5000

/* By id, each as its JSON text, because threads cannot share a tree. */
static json_object *routes;
static pthread_mutex_t routes_lock = PTHREAD_MUTEX_INITIALIZER;

#define auto_execd __attribute__((cleanup(execd_release)))

static void
execd_release(struct execd *execd)
{
	js_release(&execd->route);
	free_at(&execd->headers);
}

static json_object *
recall(const char *id)
{
	struct abx_error never;

	pthread_mutex_lock(&routes_lock);
	struct js_bytes text = js_as_bytes(js_get(routes, id));
	auto_json json_object *route = text.len > 0 ? js_parse(text.data, text.len, &never) : NULL;
	pthread_mutex_unlock(&routes_lock);
	return route != NULL && monotonic_ms() < js_as_number(js_get(route, "until")) ? take(&route) : NULL;
}

static void
remember(const char *id, json_object *route)
{
	js_set(route, JS_INT("until", monotonic_ms() + ROUTE_LIFE_MS));
	pthread_mutex_lock(&routes_lock);
	if (js_count(routes) >= ROUTES_MAX)
		js_release(&routes);
	routes = js_set_members(routes, JS_MEMBERS(JS_STR(id, js_print(route, NULL))));
	pthread_mutex_unlock(&routes_lock);
}

void
execd_forget(const char *id)
{
	pthread_mutex_lock(&routes_lock);
	if (routes != NULL)
		js_remove(routes, id);
	pthread_mutex_unlock(&routes_lock);
}

/* A proxy's 404 or 502 must not pass for execd's own answer. */
static void
explain(const struct cloud *, int status, json_object *body, struct abx_error *err)
{
	const char *code = js_as_string(js_get(body, "code")) ?: "";

	if (streq(code, "FILE_NOT_FOUND"))
		err->code = ABX_NO_FILE;
	else if (streq(code, "RUNTIME_ERROR"))
		err->code = ABX_EXECUTION;
	else if (status == 404 && !streq(code, "CONTEXT_NOT_FOUND"))
		err->code = ABX_NETWORK;
}

/* A server with tenants wants the key at its proxy too, and does not pass it on. */
static bool
is_servers_proxy(const char *url)
{
	size_t root_len = strlen(server.api.url) - strlen("v1");

	return server.proxies && strncmp(url, server.api.url, root_len) == 0;
}

static void
aim(struct execd *execd, const char *id)
{
	const char *url = js_as_string(js_get(execd->route, "url"));
	json_object *headers = js_get(execd->route, "headers");
	struct cloud_pair *next = execd->headers = xalloc((js_count(headers) + 2) * sizeof(*next));

	js_foreach_member (header, headers)
		*next++ = CLOUD_SECRET(header.key, js_as_string(header.value));
	if (is_servers_proxy(url))
		*next = server.api.headers[0];
	execd->shell.sandbox_id = id;
	execd->cloud = (struct cloud){ "the sandbox's execd", url, execd->headers, .explain = explain };
}

/* A paused container would accept a command, and run it whenever it is resumed. */
static json_object *
look_up(const char *id, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *sandbox = server_describe(id, call, err);

	if (sandbox == NULL || server_check_running(sandbox, err) < 0)
		return NULL;

	json_object *route = server_endpoint(id, EXECD_PORT, call, err);
	if (route != NULL)
		remember(id, route);
	return route;
}

static bool
is_unreached(const struct abx_error *err)
{
	return err->code == ABX_NETWORK || err->code == ABX_CONNECTION || err->code == ABX_PROVIDER ||
	    err->code == ABX_PROVIDER_TIMEOUT || err->code == ABX_AUTHENTICATION;
}

int
execd_serve(execd_method_fn *method, struct epp_call *call, struct abx_error *err)
{
	auto_execd struct execd execd = { 0 };
	struct abx_error verdict;
	const char *id;

	if (server_read_id(call, &id, err) < 0 || (execd.route = recall(id) ?: look_up(id, call, err)) == NULL)
		return -1;
	aim(&execd, id);
	if (method(&execd, call, err) == 0)
		return 0;
	if (!is_unreached(err) || cloud_sleep(call, 0, &verdict) < 0)
		return -1;
	execd_forget(id);

	auto_json json_object *sandbox = server_describe(id, call, &verdict);
	if (sandbox == NULL ? verdict.code == ABX_NO_SANDBOX : server_check_running(sandbox, &verdict) < 0)
		*err = verdict;
	return -1;
}

int
execd_await(const char *id, struct epp_call *call, struct abx_error *err)
{
	struct cloud_poll poll = { "execd", server.ready_ms, .longest_ms = 250, .call = call };
	const struct cloud_request ping = { "GET", "/ping", .call = call, .repeat = CLOUD_ONCE,
		.silence_ms = PING_SILENCE_MS };
	struct abx_error late;

	do {
		auto_execd struct execd execd = { .route = look_up(id, call, err) };

		if (execd.route == NULL)
			return -1;
		aim(&execd, id);
		if (cloud_send(&execd.cloud, &ping, err) == 0)
			return 0;
	} while (cloud_poll_pause(&poll, &late) == 0);
	if (!server.proxies)
		error_suggest(err, "If only the server's own port is within reach, set use_server_proxy.");
	return error_wrap(err, "%s", late.msg);
}

void
execd_events_release(struct execd_events *events)
{
	cloud_stream_release(&events->stream);
	buf_release(&events->lines.pending);
}

int
execd_events_await(struct execd_events *events, int64_t deadline_ms, struct abx_error *err)
{
	const void *bytes;

	if (events->lines.pending.len > EVENT_MAX)
		return error_set(err, ABX_EXECUTION, "an event from execd is over %zu MiB", EVENT_MAX / MIB);

	int ready = cloud_await(events->stream, deadline_ms, err);
	ssize_t len = ready > 0 ? cloud_read(events->stream, &bytes, err) : -1;
	if (len < 0)
		return ready == 0 ? 0 : -1;
	events->ended = len == 0;
	buf_add(&events->lines.pending, len > 0 ? bytes : "\n", len > 0 ? len : 1);
	return 1;
}

/* An event is a line of bare JSON, or an SSE data field.  A failure in mid-stream is a bare error object. */
int
execd_events_next(struct execd_events *events, json_object **event, struct abx_error *err)
{
	size_t len;

	js_release(event);
	for (const char *line; (line = lines_next(&events->lines, &len)) != NULL;) {
		size_t start = has_prefix(line, "data:") ? strlen("data:") + (line[strlen("data:")] == ' ') : 0;

		if (line[start] != '{')
			continue;
		if ((*event = js_parse(line + start, len - start, err)) == NULL)
			return error_recode(err, events->ended ? ABX_CONNECTION : ABX_PROVIDER, "an event from execd");
		if (!js_has(*event, "type") && js_has(*event, "message"))
			return error_set(err, ABX_EXECUTION, "%s", js_as_text(js_get(*event, "message")));
		return 1;
	}
	return 0;
}
