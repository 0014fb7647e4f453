#include "plugins/opensandbox/snapshot.h"

#include "plugins/cloud/params.h"
#include "plugins/cloud/wait.h"

#define READY_LIMIT_MS 3500000 /* the engine waits an hour */
#define PAGES_MAX 1000

char *
snapshot_id(const char *ref)
{
	return xcheck(strndup(ref, strcspn(ref, ":")));
}

void
snapshot_read_shape(const char *ref, struct sandbox_shape *shape)
{
	const char *name = strstr(ref, ":abx-"), *end_of_tag = name != NULL ? strchr(name, '_') : NULL;

	if (end_of_tag != NULL)
		sandbox_shape_parse(end_of_tag + 1, shape);
}

static json_object *
describe(json_object *snapshot)
{
	auto_free char *ref =
	    xformat("%s:%s", js_as_text(js_get(snapshot, "id")), js_as_string(js_get(snapshot, "name")) ?: "");

	return js_object(JS_STR("ref", ref));
}

static int
discard(const char *id, struct cloud_reply *reply, struct abx_error *err)
{
	return cloud_send(&server.api,
	    &(struct cloud_request){
		"DELETE", "/snapshots/{}", CLOUD_ARGS(id), .silence_ms = SERVER_SLOW_MS, .reply = reply },
	    err);
}

static int
await_ready(const char *id, struct epp_call *call, struct abx_error *err)
{
	struct cloud_poll poll = { "the snapshot", READY_LIMIT_MS, .call = call };
	struct abx_error ignored;

	do {
		auto_json json_object *snapshot = cloud_json(
		    &server.api, &(struct cloud_request){ "GET", "/snapshots/{}", CLOUD_ARGS(id), .call = call }, err);

		if (snapshot == NULL)
			return -1;
		if (streq(server_state(snapshot), "Ready")) {
			call->result = describe(snapshot);
			return 0;
		}
		if (!streq(server_state(snapshot), "Creating")) {
			discard(id, NULL, &ignored);
			return error_set(err, ABX_PROVIDER, "the snapshot failed: %s", server_reason(snapshot));
		}
	} while (cloud_poll_pause(&poll, err) == 0);
	return -1;
}

int
snapshot_create(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *sandbox = NULL;
	const char *id, *tag, *made_id;

	if (params_id(call, &id, err) < 0 || js_read(call->params, err, JS_FIELD("tag", &tag, .required = true)) < 0 ||
	    (sandbox = server_describe(id, call, err)) == NULL || server_check_running(sandbox, err) < 0)
		return -1;

	auto_free char *name =
	    xformat("%s_%s", tag, js_as_string(js_get(js_get(sandbox, "metadata"), SANDBOX_SHAPE_KEY)) ?: "");
	auto_json json_object *body = js_object(JS_STR("name", name));
	auto_json json_object *made = server_ask(id,
	    (struct cloud_request){ "POST", "/sandboxes/{}/snapshots", .json = body, .silence_ms = SERVER_SLOW_MS },
	    err);
	if (cloud_expect(&server.api, made, err, JS_FIELD("id", &made_id, .required = true)) < 0)
		return -1;
	return await_ready(made_id, call, err);
}

/* One whose deletion met a sandbox stays Deleting; it is listed so that `abx prune` tries again. */
int
snapshot_list(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *checkpoints = js_array();

	for (int64_t page = 1; page != 0;) {
		auto_json json_object *items = server_page("/snapshots", &page, call, err);

		if (items == NULL)
			return -1;
		if (page > PAGES_MAX)
			return error_set(err, ABX_PROVIDER, "the list of snapshots has over %d pages", PAGES_MAX);
		js_foreach (item, items)
			if (list_index(JS_CHOICES("Ready", "Deleting"), server_state(item)) >= 0)
				js_append(checkpoints, describe(item));
	}
	call->result = js_object(JS_REF("checkpoints", checkpoints));
	return 0;
}

int
snapshot_delete(struct epp_call *call, struct abx_error *err)
{
	auto_reply struct cloud_reply reply = { 0 };
	const char *ref;

	if (js_read(call->params, err, JS_FIELD("ref", &ref, .required = true)) < 0)
		return -1;

	auto_free char *id = snapshot_id(ref);
	if (discard(id, &reply, err) < 0 && reply.status != 409)
		return -1;
	call->result = js_object(JS_BOOL("in_use", reply.status == 409));
	return 0;
}
