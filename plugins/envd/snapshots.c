#include "plugins/envd/snapshots.h"

#include "plugins/cloud/pages.h"
#include "plugins/cloud/params.h"

static json_object *
list_all(struct epp_call *call, struct abx_error *err)
{
	const struct cloud_request request = { "GET", "/snapshots", .call = call, .not_found = ABX_UNSUPPORTED };

	return cloud_all_pages(&control.api, &request, &CONTROL_PAGING, err);
}

int
snapshots_create(struct epp_call *call, struct abx_error *err)
{
	const char *id, *tag, *ref;

	if (params_id(call, &id, err) < 0 || js_read(call->params, err, JS_FIELD("tag", &tag, .required = true)) < 0)
		return -1;

	/* A CubeAPI that is too old for snapshots makes up an id instead of failing, but it cannot list them. */
	const struct cloud_request probe = { "GET", "/snapshots", .query = CLOUD_PAIRS(CLOUD_PAIR("limit", "1")),
		.call = call, .not_found = ABX_UNSUPPORTED };
	if (cloud_send(&control.api, &probe, err) < 0)
		return err->code == ABX_UNSUPPORTED ? error_wrap(err, "this server keeps no snapshots") : -1;

	auto_json json_object *body = js_object(JS_STR("name", tag));
	auto_json json_object *answer = control_ask(id,
	    (struct cloud_request){ "POST", "/sandboxes/{}/snapshots", .json = body, .silence_ms = SNAPSHOTS_LIMIT_MS },
	    err);
	if (cloud_expect(&control.api, answer, err, JS_FIELD("snapshotID", &ref, .required = true)) < 0)
		return -1;
	call->result = js_object(JS_STR("ref", ref), JS_BOOL("memory", control.snapshots_memory));
	return 0;
}

int
snapshots_list(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *snapshots = list_all(call, err);

	if (snapshots == NULL && err->code != ABX_UNSUPPORTED)
		return -1;

	json_object *checkpoints = js_array();
	js_foreach (snapshot, snapshots)
		js_append(checkpoints, js_object(JS_REF("ref", js_get(snapshot, "snapshotID"))));
	call->result = js_object(JS_OWN("checkpoints", checkpoints));
	return 0;
}

int
snapshots_delete(struct epp_call *call, struct abx_error *err)
{
	const char *ref;

	if (js_read(call->params, err, JS_FIELD("ref", &ref, .required = true)) < 0)
		return -1;

	const struct cloud_request request = { "DELETE", "/templates/{}", CLOUD_ARGS(ref), .call = call,
		.silence_ms = CONTROL_SLOW_MS, .not_found = ABX_NO_TEMPLATE };
	if (cloud_send(&control.api, &request, err) == 0)
		return 0;
	if (strstr(err->msg, "sandboxes using it") == NULL && strstr(err->msg, "still in use") == NULL)
		return -1;
	call->result = js_object(JS_BOOL("in_use", true));
	return 0;
}
