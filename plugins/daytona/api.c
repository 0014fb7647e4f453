#include "plugins/daytona/api.h"

#include "plugins/cloud/absence.h"
#include "plugins/cloud/memo.h"
#include "plugins/cloud/notes.h"

struct cloud api;
const char *api_target;
bool api_blocks_network;

/* A wrong address answers 404 too, and must not pass for a sandbox that is gone. */
static void
explain(const struct cloud *, int status, json_object *body, struct abx_error *err)
{
	const char *message = js_as_string(js_get(body, "message"));

	if (status == 401)
		err->code = ABX_BAD_KEY;
	if (status == 404 && (message == NULL || !js_has(body, "statusCode") || has_prefix(message, "Cannot ")))
		err->code = ABX_PROVIDER;
}

int
api_configure(json_object *config, const char *data_dir, struct abx_error *err)
{
	static struct cloud_pair headers[3];
	const char *key = NULL, *jwt = NULL, *organization = NULL, *url, *target = NULL;

	if (js_read(config, err, JS_FIELD("api_key", &key), JS_FIELD("jwt_token", &jwt),
		JS_FIELD("organization_id", &organization), JS_FIELD("base_url", &url, .required = true),
		JS_FIELD("target", &target)) < 0 ||
	    cloud_check_url("base_url", url, err) < 0)
		return -1;
	if (!is_set(key) && !(is_set(jwt) && is_set(organization))) {
		error_set(err, ABX_BAD_CREDENTIALS, "Daytona needs api_key, or jwt_token with organization_id");
		return error_suggest(err, "Set DAYTONA_API_KEY.");
	}
	headers[0] = CLOUD_SECRET("Authorization", xformat("Bearer %s", is_set(key) ? key : jwt));
	headers[1] = CLOUD_PAIR("X-Daytona-Organization-ID", is_set(key) ? NULL : xstrdup(organization));
	api = (struct cloud){ "Daytona", xstrdup(url), headers, .explain = explain };
	notes_configure(data_dir);
	api_blocks_network = streq(js_as_text(js_get(config, "network")), "none");
	api_target = is_set(target) ? xstrdup(target) : NULL;
	return 0;
}

static bool
is_in(json_object *sandbox, const char *key, const char *const *values)
{
	return list_index(values, js_as_text(js_get(sandbox, key))) >= 0;
}

bool
api_is_gone(json_object *sandbox)
{
	return is_in(sandbox, "state", JS_CHOICES("destroyed", "destroying")) ||
	    is_in(sandbox, "desiredState", JS_CHOICES("destroyed"));
}

bool
api_is_vm(json_object *sandbox)
{
	return is_in(sandbox, "sandboxClass", JS_CHOICES("linux-vm"));
}

const char *
api_status_of(json_object *sandbox)
{
	if (is_in(sandbox, "state", JS_CHOICES("started")))
		return "running";
	if (is_in(sandbox, "state", JS_CHOICES("stopped", "paused", "archived", "archiving")))
		return "paused";
	if (is_in(sandbox, "state", JS_CHOICES("stopping", "pausing")))
		return "stopping";
	return is_in(sandbox, "state", JS_CHOICES("error", "build_failed")) ? "error" : "creating";
}

json_object *
api_ask(const char *id, struct cloud_request request, struct abx_error *err)
{
	const char *const *only_id = CLOUD_ARGS(id), *found, *toolbox = NULL;

	request.args = request.args ?: only_id;
	request.not_found = ABX_NO_SANDBOX;

	auto_json json_object *sandbox = cloud_json(&api, &request, err);
	if (sandbox == NULL ? err->code == ABX_NO_SANDBOX : api_is_gone(sandbox)) {
		absence_gone(&api, id, err);
		return NULL;
	}
	if (cloud_expect(&api, sandbox, err, JS_FIELD("id", &found, .required = true),
		JS_FIELD("toolboxProxyUrl", &toolbox)) < 0)
		return NULL;
	memo_set(found, JS_STR("toolboxProxyUrl", toolbox));
	return take(&sandbox);
}

json_object *
api_fetch(const char *id, struct epp_call *call, struct abx_error *err)
{
	return api_ask(id, (struct cloud_request){ "GET", "/sandbox/{}", .call = call }, err);
}

json_object *
api_settle(json_object *sandbox, const char *wanted, struct epp_call *call, struct abx_error *err)
{
	struct cloud_poll poll = { "the sandbox to settle", API_SLOW_MS, .longest_ms = 500, .call = call };

	while (sandbox != NULL) {
		auto_json json_object *seen = take(&sandbox);
		const char *status = api_status_of(seen);

		if (wanted != NULL ? streq(status, wanted) : streq(status, "running") || streq(status, "paused"))
			return take(&seen);
		if (streq(status, "error"))
			error_set(
			    err, ABX_CREATION, "the sandbox has failed: %s", js_as_text(js_get(seen, "errorReason")));
		else if (cloud_poll_pause(&poll, err) == 0)
			sandbox = api_fetch(js_as_text(js_get(seen, "id")), call, err);
	}
	return NULL;
}

/* Only a VM can keep its memory. */
int
api_change(const char *id, const char *wanted, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *before = api_settle(api_fetch(id, call, err), NULL, call, err);

	if (before == NULL || streq(api_status_of(before), wanted))
		return before != NULL ? 0 : -1;

	const char *verb = streq(wanted, "running") ? "start" : api_is_vm(before) ? "pause" : "stop";
	const struct cloud_request request = { "POST", "/sandbox/{}/{}", CLOUD_ARGS(id, verb), .call = call };
	auto_json json_object *after = api_settle(api_ask(id, request, err), wanted, call, err);
	return after != NULL ? 0 : -1;
}
