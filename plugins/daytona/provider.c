/* Daytona: the life of its sandboxes, and their ports. */
#include <inttypes.h>

#include "epp/text.h"
#include "plugins/cloud/lifecycle.h"
#include "plugins/cloud/pages.h"
#include "plugins/cloud/params.h"
#include "plugins/daytona/api.h"
#include "plugins/daytona/snapshots.h"
#include "plugins/daytona/toolbox.h"

#define MIB_PER_GB 1024

static const char *
id_in(struct epp_call *call)
{
	return cloud_text(call->params, "sandbox_id");
}

static json_object *
convert(json_object *sandbox)
{
	return js_object(JS_REF("sandbox_id", js_get(sandbox, "id")), JS_REF("template", js_get(sandbox, "snapshot")),
	    JS_STR("status", api_status_of(sandbox)), JS_REF("region", js_get(sandbox, "target")),
	    JS_REF("metadata", js_get(sandbox, "labels")), JS_REF("created_at", js_get(sandbox, "createdAt")),
	    JS_REF("expires_at", js_get(sandbox, "autoDestroyAt")), JS_REF("cpu", js_get(sandbox, "cpu")),
	    JS_OWN("memory", js_number((double)js_as_number(js_get(sandbox, "memory")) * MIB_PER_GB)));
}

static int64_t
to_minutes(int64_t timeout_s, struct abx_error *err)
{
	if (timeout_s < 60)
		return error_set(err, ABX_UNSUPPORTED, "Daytona counts in minutes: \"timeout\" must be 60 or more");
	return (timeout_s + 59) / 60;
}

static json_object *
describe(const struct wish *wish, struct abx_error *err)
{
	int64_t minutes = to_minutes(wish->timeout_s, err), gpus = 0;

	if (minutes < 0)
		return NULL;
	if (wish->memory_mib % MIB_PER_GB != 0 || wish->disk_mib % MIB_PER_GB != 0) {
		error_set(
		    err, ABX_UNSUPPORTED, "on Daytona \"memory\" and \"disk\" must be multiples of %d", MIB_PER_GB);
		return NULL;
	}
	if (is_set(wish->gpu) && !text_to_int(wish->gpu, &gpus)) {
		error_set(err, ABX_UNSUPPORTED, "on Daytona \"gpu\" must be a count");
		return NULL;
	}

	/* Left alone, Daytona stops a sandbox that it takes for idle. */
	json_object *body = js_object(JS_STR("name", wish->name), JS_REF("env", wish->envs),
	    JS_OWN("labels", js_copy(wish->metadata)), JS_INT("ttlMinutes", minutes), JS_INT("autoStopInterval", 0),
	    JS_OPTIONAL(JS_STR("snapshot", wish->checkpoint ?: wish->template)),
	    JS_OPTIONAL(JS_STR("target", api_target)));
	if (api_blocks_network || wish->was_offline)
		js_set(body, JS_BOOL("networkBlockAll", true));
	const int64_t sizes[] = { wish->cpu, wish->memory_mib / MIB_PER_GB, wish->disk_mib / MIB_PER_GB, gpus };
	for (size_t i = 0; i < countof(sizes); i++)
		if (sizes[i] != 0)
			js_set(body, JS_INT(JS_CHOICES("cpu", "memory", "disk", "gpu")[i], sizes[i]));
	return body;
}

static int
discard(const char *id, struct abx_error *err)
{
	auto_json json_object *left = api_ask(id, (struct cloud_request){ "DELETE", .path = "/sandbox/{}" }, err);
	struct abx_error verdict;

	if (left != NULL || err->code == ABX_NO_SANDBOX)
		return 0;
	/* One that is on its way out refuses a second deletion. */
	auto_json json_object *still_there = api_fetch(id, NULL, &verdict);
	return still_there == NULL && verdict.code == ABX_NO_SANDBOX ? 0 : -1;
}

static json_object *
post(json_object *body, struct abx_error *err)
{
	json_object *made = cloud_json(
	    &api, &(struct cloud_request){ "POST", "/sandbox", .json = body, .silence_ms = API_SLOW_MS }, err);

	if (made == NULL && (err->code == ABX_BAD_VALUE || err->code == ABX_NO_RESOURCE) &&
	    strcasestr(err->msg, "snapshot") != NULL && strcasestr(err->msg, "not found") != NULL)
		err->code = ABX_NO_TEMPLATE;
	return made;
}

/* A snapshot's name may look just like an image's, so the snapshot is tried first. */
static json_object *
post_snapshot_or_image(const char *template, json_object *body, struct abx_error *err)
{
	json_object *made = post(body, err);

	if (made != NULL || err->code != ABX_NO_TEMPLATE || template == NULL || strpbrk(template, ":/") == NULL ||
	    strpbrk(template, " \t\r\n\\") != NULL)
		return made;

	auto_free char *dockerfile = xformat("FROM %s\n", template);
	js_remove(body, "snapshot");
	js_set(body, JS_OWN("buildInfo", js_object(JS_STR("dockerfileContent", dockerfile))));
	return post(body, err);
}

static json_object *
order(const struct wish *wish, json_object *body, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *sandbox =
	    api_settle(post_snapshot_or_image(wish->template, body, err), "running", call, err);

	return sandbox != NULL ? convert(sandbox) : NULL;
}

static json_object *
fetch(const char *id, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *sandbox = api_fetch(id, call, err);

	return sandbox != NULL ? convert(sandbox) : NULL;
}

static json_object *
page(char **cursor, struct epp_call *call, struct abx_error *err)
{
	const struct cloud_request request = { "GET", "/sandbox", .query = CLOUD_PAIRS(CLOUD_PAIR("limit", "200")),
		.call = call };

	return cloud_page(
	    &api, &request, &(struct cloud_paging){ "cursor", "items", .next_member = "nextCursor" }, cursor, err);
}

const struct lifecycle lifecycle = { &api, describe, order, fetch, discard, page, api_is_gone, convert };

static int
set_timeout(struct epp_call *call, struct abx_error *err)
{
	int64_t timeout_s, minutes;

	if (params_timeout(call, &timeout_s, err) < 0 || (minutes = to_minutes(timeout_s, err)) < 0)
		return -1;

	auto_free char *digits = xformat("%" PRId64, minutes);
	auto_json json_object *sandbox = api_ask(id_in(call),
	    (struct cloud_request){
		"POST", "/sandbox/{}/ttl/{}", CLOUD_ARGS(id_in(call), digits), .call = call, .repeat = CLOUD_SAFE },
	    err);
	return sandbox != NULL ? 0 : -1;
}

static int
pause_or_resume(struct epp_call *call, struct abx_error *err)
{
	return api_change(id_in(call), streq(call->method, "sandbox.pause") ? "paused" : "running", call, err);
}

static int
port_url(struct epp_call *call, struct abx_error *err)
{
	const char *url, *token = NULL;
	const struct cloud_request request = { "GET", "/sandbox/{}/ports/{}/preview-url",
		CLOUD_ARGS(id_in(call), js_as_text(js_get(call->params, "port"))), .call = call,
		.not_found = ABX_NO_SANDBOX };
	auto_json json_object *preview = cloud_json(&api, &request, err);

	if (cloud_expect(&api, preview, err, JS_FIELD("url", &url, .required = true), JS_FIELD("token", &token)) < 0)
		return -1;
	call->result = js_object(
	    JS_STR("url", url), JS_OWN("headers", js_object(JS_OPTIONAL(JS_STR("x-daytona-preview-token", token)))));
	return 0;
}

int
main(void)
{
	static const struct epp_method methods[] = {
		LIFECYCLE_METHODS,
		{ "sandbox.set_timeout", .run = set_timeout },
		{ "sandbox.pause", .run = pause_or_resume },
		{ "sandbox.resume", .run = pause_or_resume },
		{ "ports.url", .run = port_url },
		{ "checkpoint.create", .run = snapshots_create },
		{ "checkpoint.list", .run = snapshots_list },
		{ "checkpoint.delete", .run = snapshots_delete },
		SHELL_METHODS(toolbox_serve),
		TERMINAL_METHODS(toolbox_serve),
		{ 0 },
	};

	epp_serve(&(struct epp_provider){ "daytona", PACKAGE_VERSION, api_configure, methods });
}
