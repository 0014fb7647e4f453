#include "plugins/opensandbox/execd.h"

#include "plugins/cloud/absence.h"
#include "plugins/cloud/feed.h"
#include "plugins/cloud/memo.h"
#include "plugins/cloud/params.h"
#include "plugins/cloud/wait.h"
#include "plugins/opensandbox/server.h"

#define EXECD_PORT 44772
#define PING_SILENCE_MS 3000

/* On Docker a route is a port of the host with no token, which a later sandbox may get.  So it is trusted briefly. */
#define ROUTE_LIFE_MS 5000

#define auto_execd __attribute__((cleanup(execd_release)))

static void
execd_release(struct execd *execd)
{
	js_release(&execd->route);
	free_at(&execd->headers);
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
		memo_set(id, JS_REF("route", route), JS_INT("until", monotonic_ms() + ROUTE_LIFE_MS));
	return route;
}

static json_object *
recall(const char *id)
{
	auto_json json_object *memo = memo_get(id);

	return monotonic_ms() < js_as_number(js_get(memo, "until")) ? js_ref(js_get(memo, "route")) : NULL;
}

int
execd_serve(execd_method_fn *method, struct epp_call *call, struct abx_error *err)
{
	auto_execd struct execd execd = { 0 };
	struct abx_error verdict;
	const char *id;

	if (params_id(call, &id, err) < 0 || (execd.route = recall(id) ?: look_up(id, call, err)) == NULL)
		return -1;
	aim(&execd, id);
	if (method(&execd, call, err) == 0)
		return 0;
	if (!absence_may_explain(call, err))
		return -1;
	memo_forget(id);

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

/* An event is a line of bare JSON, or an SSE data field.  A failure in mid-stream is a bare error object. */
int
execd_next_event(struct feed *events, json_object **event, struct abx_error *err)
{
	size_t len;

	js_release(event);
	for (const char *line; (line = feed_line(events, &len)) != NULL;) {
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
