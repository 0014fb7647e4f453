#include "plugins/opensandbox/server.h"

#include <inttypes.h>

#include "plugins/cloud/absence.h"
#include "plugins/cloud/wait.h"

#define DEFAULT_DOMAIN "127.0.0.1:8080"
#define PAGE_SIZE "200"
#define PASSING_STATES JS_CHOICES("Pending", "Pausing", "Resuming")

struct server server;

/* A 404 without one of the server's codes is from a wrong address, and must not pass for a deleted sandbox. */
static void
explain(const struct cloud *, int status, json_object *body, struct abx_error *err)
{
	const char *code = js_as_string(js_get(body, "code") ?: cloud_member(body, "detail.code")) ?: "";

	if (status == 401)
		err->code = ABX_BAD_KEY;
	else if (strstr(code, "QUOTA_EXCEEDED") != NULL)
		err->code = ABX_QUOTA;
	else if (strstr(code, "IMAGE_PULL_FAILED") != NULL || streq(code, "SNAPSHOT::NOT_FOUND"))
		err->code = ABX_NO_TEMPLATE;
	else if (status == 404 && strstr(code, "SANDBOX_NOT_FOUND") != NULL)
		err->code = ABX_NO_SANDBOX;
	else if (status == 404) {
		err->code = ABX_PROVIDER;
		error_suggest(err, "Check that base_url is the address of an OpenSandbox server.");
	} else if (status == 422 && js_count(js_get(body, "detail")) > 0)
		error_set(err, ABX_BAD_VALUE, "the OpenSandbox server refuses %s: %s",
		    js_as_text(js_get(js_at(js_get(body, "detail"), 0), "loc")),
		    js_as_text(js_get(js_at(js_get(body, "detail"), 0), "msg")));
}

static char *
api_url(const char *root)
{
	size_t len = strlen(root);

	while (len > 0 && root[len - 1] == '/')
		len--;
	if (len > strlen("/v1") && has_prefix(root + len - strlen("/v1"), "/v1"))
		len -= strlen("/v1");
	return xformat("%.*s/v1", (int)len, root);
}

int
server_configure(json_object *config, struct abx_error *err)
{
	static struct cloud_pair headers[2];
	const char *base_url = NULL, *domain = NULL, *protocol, *key = NULL;
	int64_t ready_s;

	if (js_read(config, err, JS_FIELD("base_url", &base_url), JS_FIELD("domain", &domain),
		JS_FIELD("protocol", &protocol, .required = true), JS_FIELD("api_key", &key),
		JS_FIELD("use_server_proxy", &server.proxies),
		JS_FIELD("ready_timeout", &ready_s, .required = true, .min = 1, .max = INT32_MAX)) < 0)
		return error_recode(err, ABX_CONFIG, "the settings of opensandbox");

	/* The vendor's SDKs also take a whole URL as the domain. */
	auto_free char *root = is_set(base_url) ? xstrdup(base_url)
	    : !is_set(domain)                   ? xstrdup("http://" DEFAULT_DOMAIN)
	    : strstr(domain, "://") != NULL     ? xstrdup(domain)
						: xformat("%s://%s", protocol, domain);
	if (cloud_check_url(is_set(base_url) ? "base_url" : "domain", root, err) < 0)
		return -1;
	if (is_set(key))
		headers[0] = CLOUD_SECRET("OPEN-SANDBOX-API-KEY", xstrdup(key));
	server.api = (struct cloud){ "the OpenSandbox server", api_url(root), headers, .explain = explain };
	server.scheme = strncasecmp(root, "https:", strlen("https:")) == 0 ? "https" : "http";
	server.ready_ms = ready_s * 1000;
	return 0;
}

json_object *
server_ask(const char *id, struct cloud_request request, struct abx_error *err)
{
	request.args = CLOUD_ARGS(id, request.args != NULL ? request.args[0] : NULL);

	json_object *answer = cloud_json(&server.api, &request, err);
	if (answer == NULL && err->code == ABX_NO_SANDBOX)
		absence_gone(&server.api, id, err);
	return answer;
}

int
server_tell(const char *id, struct cloud_request request, struct abx_error *err)
{
	auto_json json_object *answer = server_ask(id, request, err);

	return answer != NULL ? 0 : -1;
}

json_object *
server_describe(const char *id, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *sandbox =
	    server_ask(id, (struct cloud_request){ "GET", "/sandboxes/{}", .call = call }, err);

	if (sandbox == NULL || (js_is(js_get(sandbox, "id"), json_type_string) && is_set(server_state(sandbox))))
		return take(&sandbox);
	error_set(err, ABX_PROVIDER, "the answer of %s describes no sandbox", server.api.name);
	return NULL;
}

const char *
server_state(json_object *resource)
{
	return cloud_text(resource, "status.state");
}

const char *
server_reason(json_object *resource)
{
	return js_as_string(cloud_member(resource, "status.message") ?: cloud_member(resource, "status.reason"))
	    ?: "no reason is given";
}

int
server_check_running(json_object *sandbox, struct abx_error *err)
{
	const char *id = js_as_text(js_get(sandbox, "id")), *state = server_state(sandbox);

	if (streq(state, "Running"))
		return 0;
	if (!has_prefix(state, "Paus"))
		return error_set(err, ABX_EXECUTION, "the sandbox %s is %s: %s", id, state, server_reason(sandbox));
	return absence_paused(id, err);
}

json_object *
server_settle(const char *id, const char *leaving, struct epp_call *call, struct abx_error *err)
{
	struct cloud_poll poll = { "the sandbox to change its state", server.ready_ms, .call = call };

	for (;;) {
		auto_json json_object *sandbox = server_describe(id, call, err);
		const char *state = server_state(sandbox);

		if (sandbox == NULL || (list_index(PASSING_STATES, state) < 0 && !streq(state, leaving ?: "")))
			return take(&sandbox);
		if (cloud_poll_pause(&poll, err) < 0) {
			error_wrap(err, "the sandbox is still %s (%s)", state, server_reason(sandbox));
			return NULL;
		}
	}
}

json_object *
server_endpoint(const char *id, int64_t port, struct epp_call *call, struct abx_error *err)
{
	auto_free char *digits = xformat("%" PRId64, port), *url = NULL;
	auto_json json_object *answer = server_ask(id,
	    (struct cloud_request){ "GET", "/sandboxes/{}/endpoints/{}", CLOUD_ARGS(digits), .call = call,
		.query = CLOUD_PAIRS(CLOUD_PAIR("use_server_proxy", server.proxies ? "true" : NULL)) },
	    err);
	json_object *headers = NULL;
	const char *endpoint;

	if (answer == NULL)
		return NULL;
	if (js_read(answer, err, JS_FIELD("endpoint", &endpoint, .required = true),
		JS_FIELD("headers", &headers, .shape = JS_STRING_MAP)) == 0) {
		url = strstr(endpoint, "://") != NULL ? xstrdup(endpoint) : xformat("%s://%s", server.scheme, endpoint);
		if (cloud_check_url("\"endpoint\"", url, err) == 0)
			return js_object(JS_STR("url", url), JS_OWN("headers", js_copy(headers)));
	}
	error_recode(err, ABX_PROVIDER, "the answer of %s", server.api.name);
	return NULL;
}

json_object *
server_page(const char *path, int64_t *page, struct epp_call *call, struct abx_error *err)
{
	auto_free char *number = xformat("%" PRId64, *page);
	auto_json json_object *answer = cloud_json(&server.api,
	    &(struct cloud_request){ "GET", path, .call = call,
		.query = CLOUD_PAIRS(CLOUD_PAIR("page", number), CLOUD_PAIR("pageSize", PAGE_SIZE)) },
	    err);
	json_object *items = js_get(answer, "items");

	if (js_is(items, json_type_array)) {
		bool has_next = js_count(items) > 0 && js_is_bool(cloud_member(answer, "pagination.hasNextPage"), true);

		*page = has_next ? *page + 1 : 0;
		return js_ref(items);
	}
	if (answer != NULL)
		error_set(err, ABX_PROVIDER, "the answer of %s holds no list", server.api.name);
	return NULL;
}
