#include "cli/e2b/create.h"

#include "cli/e2b/gateway.h"
#include "cli/e2b/records.h"
#include "engine/store/connection.h"

#define TIMEOUT_V1_S 15
#define TIMEOUT_V2_S 300

static bool
asks_for_something(json_object *value)
{
	if (js_is(value, json_type_object) || js_is(value, json_type_array))
		return js_count(value) > 0;
	return value != NULL && !js_is_bool(value, false);
}

/* Ignoring one of these would leave a sandbox more open, or shorter-lived, than its creator thinks. */
static int
refuse_unimplemented(json_object *body, struct abx_error *err)
{
	for (const char *const *key = JS_CHOICES("autoPause", "pausedRetentionSeconds", "iam", "volumeMounts");
	     *key != NULL; key++)
		if (asks_for_something(js_get(body, *key)))
			return call_unimplemented(err, *key);
	if (asks_for_something(js_get(js_get(body, "autoResume"), "enabled")))
		return call_unimplemented(err, "autoResume");
	js_foreach_member (rule, js_get(body, "network")) {
		if (!streq(rule.key, "allowPublicTraffic") && asks_for_something(rule.value)) {
			call_unimplemented(err, "network rules");
			return error_suggest(err, "Start it with --network and --allow.");
		}
	}
	return 0;
}

/* A request can close the network that the gateway was started with, but never open one. */
static int
close_network(json_object *request, struct abx_error *err)
{
	json_object *connection = connection_decode(strchr(gateway.connection->header, ' ') + 1, err);

	if (connection == NULL)
		return -1;
	js_set(js_get(connection, "provider_options"), JS_STR("network", "none"));
	js_remove(js_get(connection, "provider_options"), "allow");
	js_set(request, JS_OWN("connection", connection));
	return 0;
}

static int
create_from(json_object *request, const char *kind, const char *name, json_object **ret_sandbox, struct abx_error *err)
{
	auto_json json_object *body = js_copy(request);

	js_set(body, JS_STR(kind, name));
	return http_call(gateway.connection, ret_sandbox, err, "POST", "/sandboxes", .body = body);
}

/* E2B has one name space for snapshots and templates.  A provider may look an unknown template up at a registry. */
static int
create_named(json_object *request, const char *name, json_object **ret_sandbox, struct abx_error *err)
{
	if (list_index(JS_CHOICES("base", "code-interpreter-v1"), name) >= 0)
		return create_from(request, "template", gateway.template, ret_sandbox, err);
	if (create_from(request, "checkpoint", name, ret_sandbox, err) == 0)
		return 0;
	if (err->code != ABX_NO_TEMPLATE && err->code != ABX_UNSUPPORTED && err->code != ABX_BAD_VALUE)
		return -1;
	return create_from(request, "template", name, ret_sandbox, err);
}

static int
create(struct call *call, int64_t timeout_s, struct abx_error *err)
{
	json_object *body = call->body, *envs = NULL, *metadata = NULL;
	auto_json json_object *sandbox = NULL;
	const char *template;
	bool internet = true;

	if (js_read(body, err, JS_FIELD("templateID", &template, .required = true), JS_FIELD("timeout", &timeout_s),
		JS_FIELD("envVars", &envs, .shape = JS_ENVIRONMENT),
		JS_FIELD("metadata", &metadata, .shape = JS_STRING_MAP),
		JS_FIELD("allow_internet_access", &internet)) < 0 ||
	    refuse_unimplemented(body, err) < 0)
		return -1;

	auto_json json_object *request =
	    js_object(JS_INT("timeout", timeout_s), JS_REF("envs", envs), JS_REF("metadata", metadata),
		JS_REF("cpu", js_get(body, "cpuCount")), JS_REF("memory", js_get(body, "memoryMB")));
	if ((!internet && close_network(request, err) < 0) || create_named(request, template, &sandbox, err) < 0)
		return -1;
	return call_reply(call, 201, records_handle(js_get(sandbox, "info")));
}

int
create_v1(struct call *call, struct abx_error *err)
{
	return create(call, TIMEOUT_V1_S, err);
}

int
create_v2(struct call *call, struct abx_error *err)
{
	return create(call, TIMEOUT_V2_S, err);
}
