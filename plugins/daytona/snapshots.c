#include "plugins/daytona/snapshots.h"

#include <inttypes.h>

#include "plugins/cloud/notes.h"
#include "plugins/daytona/api.h"

#define SNAPSHOT_LIMIT_MS 3000000
#define SNAPSHOT_UNSEEN_MS 900000 /* a new snapshot may answer 404 for this long */

static json_object *
fetch_snapshot(const char *name, struct epp_call *call, struct abx_error *err)
{
	return cloud_json(&api,
	    &(struct cloud_request){
		"GET", "/snapshots/{}", CLOUD_ARGS(name), .call = call, .not_found = ABX_NO_TEMPLATE },
	    err);
}

static int
await_snapshot(const char *name, struct epp_call *call, struct abx_error *err)
{
	struct cloud_poll poll = { "the snapshot", SNAPSHOT_LIMIT_MS, .longest_ms = 3000, .call = call };
	int64_t seen_by_ms = monotonic_ms() + SNAPSHOT_UNSEEN_MS;

	do {
		auto_json json_object *snapshot = fetch_snapshot(name, call, err);
		const char *state = js_as_text(js_get(snapshot, "state"));

		if (snapshot == NULL && (err->code != ABX_NO_TEMPLATE || monotonic_ms() > seen_by_ms))
			return -1;
		if (streq(state, "active"))
			return 0;
		if (streq(state, "error") || streq(state, "build_failed"))
			return error_set(err, ABX_PROVIDER, "the snapshot has failed: %s",
			    js_as_text(js_get(snapshot, "errorReason")));
	} while (cloud_poll_pause(&poll, err) == 0);
	return -1;
}

static int
capture(const char *id, json_object *body, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *sandbox = api_ask(
	    id, (struct cloud_request){ "POST", "/sandbox/{}/snapshot", .json = body, .silence_ms = API_SLOW_MS }, err);

	return sandbox != NULL ? await_snapshot(js_as_text(js_get(body, "name")), call, err) : -1;
}

/* A paused VM is woken, so that its memory is kept.  A container is stopped only if Daytona insists. */
int
snapshots_create(struct epp_call *call, struct abx_error *err)
{
	const char *id = cloud_text(call->params, "sandbox_id"), *tag;
	auto_json json_object *sandbox = api_settle(api_fetch(id, call, err), NULL, call, err);
	struct abx_error second;

	if (sandbox == NULL || js_read(call->params, err, JS_FIELD("tag", &tag, .required = true)) < 0)
		return -1;

	bool is_vm = api_is_vm(sandbox);
	auto_json json_object *body = js_object(JS_STR("name", tag), JS_BOOL("includeMemory", is_vm));
	auto_json json_object *notes =
	    js_object(JS_REF("envs", js_get(sandbox, "env")), JS_REF("offline", js_get(sandbox, "networkBlockAll")));
	int status = is_vm && api_change(id, "running", call, err) < 0 ? -1 : capture(id, body, call, err);
	if (status < 0 && !is_vm && err->code == ABX_BAD_VALUE && strcasestr(err->msg, "stopped") != NULL)
		status = api_change(id, "paused", call, err) < 0 ? -1 : capture(id, body, call, err);
	if (api_change(id, api_status_of(sandbox), NULL, status < 0 ? &second : err) < 0 || status < 0 ||
	    notes_save(tag, notes, err) < 0)
		return -1;
	call->result = js_object(JS_STR("ref", tag), JS_BOOL("memory", is_vm));
	return 0;
}

static json_object *
list_all(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *snapshots = js_array();

	for (int64_t page = 1, pages = 1; page <= pages; page++) {
		auto_free char *digits = xformat("%" PRId64, page);
		const struct cloud_request request = { "GET", "/snapshots",
			.query = CLOUD_PAIRS(CLOUD_PAIR("page", digits), CLOUD_PAIR("limit", "200")), .call = call };
		auto_json json_object *answer = cloud_json(&api, &request, err);
		json_object *items;

		if (cloud_expect(&api, answer, err, JS_FIELD("items", &items, .required = true, .shape = JS_ARRAY),
			JS_FIELD("totalPages", &pages, .required = true, .max = UINT16_MAX)) < 0)
			return NULL;
		js_foreach (item, items)
			if (list_index(JS_CHOICES("active", "inactive"), js_as_text(js_get(item, "state"))) >= 0)
				js_append(snapshots, js_ref(item));
	}
	return take(&snapshots);
}

int
snapshots_list(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *snapshots = list_all(call, err);

	if (snapshots == NULL)
		return -1;

	json_object *checkpoints = js_array();
	js_foreach (snapshot, snapshots)
		js_append(checkpoints, js_object(JS_REF("ref", js_get(snapshot, "name"))));
	call->result = js_object(JS_OWN("checkpoints", checkpoints));
	return 0;
}

/* A new snapshot answers 404 too, so one is gone only if the list lacks it as well. */
static json_object *
find_snapshot(const char *name, struct epp_call *call, struct abx_error *err)
{
	json_object *found = fetch_snapshot(name, call, err);

	if (found != NULL || err->code != ABX_NO_TEMPLATE)
		return found;

	auto_json json_object *snapshots = list_all(call, err);
	if (snapshots == NULL)
		return NULL;
	js_foreach (snapshot, snapshots)
		if (streq(js_as_text(js_get(snapshot, "name")), name))
			return js_ref(snapshot);
	error_set(err, ABX_NO_TEMPLATE, "Daytona has no snapshot %.200s", name);
	return NULL;
}

int
snapshots_delete(struct epp_call *call, struct abx_error *err)
{
	const char *ref;

	if (js_read(call->params, err, JS_FIELD("ref", &ref, .required = true)) < 0)
		return -1;

	auto_json json_object *snapshot = find_snapshot(ref, call, err);
	if (snapshot == NULL) {
		if (err->code == ABX_NO_TEMPLATE)
			notes_erase(ref);
		return -1;
	}

	const struct cloud_request request = { "DELETE", "/snapshots/{}",
		CLOUD_ARGS(js_as_text(js_get(snapshot, "id"))), .call = call, .not_found = ABX_NO_TEMPLATE };
	if (cloud_send(&api, &request, err) == 0)
		notes_erase(ref);
	else if (err->code == ABX_NO_TEMPLATE) /* it was just seen, so the next prune must look again */
		call->result = js_object(JS_BOOL("in_use", true));
	else
		return -1;
	return 0;
}
