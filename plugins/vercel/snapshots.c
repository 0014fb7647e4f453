#include "plugins/vercel/snapshots.h"

#include "plugins/cloud/memo.h"
#include "plugins/cloud/wish.h"
#include "plugins/vercel/api.h"
#include "plugins/vercel/session.h"

#define PAUSE_LIMIT_MS (INT64_C(365) * 24 * 3600 * 1000)
#define SNAPSHOT_SILENCE_MS 1800000
#define LIFETIME_MIN_MS 10000

static bool
is_ours(const char *name)
{
	return has_prefix(name, WISH_NAME_PREFIX);
}

/* Vercel goes on describing a snapshot that it has deleted. */
static json_object *
ask_about(const char *method, const char *id, struct abx_error *err)
{
	auto_json json_object *answer = cloud_json(&api,
	    &(struct cloud_request){
		method, "/v2/sandboxes/snapshots/{}", CLOUD_ARGS(id), API_QUERY(), .not_found = ABX_NO_TEMPLATE },
	    err);

	if (answer != NULL && streq(method, "GET") && streq(api_text(answer, "snapshot.status"), "deleted")) {
		error_set(err, ABX_NO_TEMPLATE, "Vercel has deleted the snapshot %s", id);
		return NULL;
	}
	return take(&answer);
}

void
snapshots_drop_pause(json_object *sandbox)
{
	const char *id = api_text(sandbox, "currentSnapshotId");
	struct abx_error ignored;

	if (!is_ours(api_text(sandbox, "name")) || !is_set(id))
		return;

	auto_json json_object *found = ask_about("GET", id, &ignored), *deleted = NULL;
	json_object *expiry = cloud_member(found, "snapshot.expiresAt");
	if (js_as_number(expiry) > 0)
		deleted = ask_about("DELETE", id, &ignored);
}

static json_object *
fetch_settled(const char *name, struct epp_call *call, struct abx_error *err)
{
	return api_settle(api_fetch(name, false, call, err), call, err);
}

static json_object *
wake(const char *name, int64_t lifetime_ms, struct abx_error *err)
{
	if (is_ours(name) && api_update(name, js_object(JS_INT("timeout", lifetime_ms)), err) < 0)
		return NULL;

	auto_json json_object *box = api_settle(api_fetch(name, true, NULL, err), NULL, err);
	if (box != NULL && is_ours(name) && api_update(name, js_object(JS_BOOL("persistent", false)), err) < 0)
		return NULL;
	return take(&box);
}

/* Leaves a running sandbox paused on a new snapshot, and returns its id. */
static char *
capture(json_object *box, int64_t expiration_ms, struct abx_error *err)
{
	const char *name = api_text(box, "sandbox.name");
	auto_json json_object *body = js_object(JS_INT("expiration", expiration_ms));
	const struct cloud_request request = { "POST", API_SESSION "/snapshot", CLOUD_ARGS(api_text(box, "session.id")),
		API_QUERY(), .json = body, .silence_ms = SNAPSHOT_SILENCE_MS };

	if (api_update(name, js_object(JS_BOOL("persistent", true)), err) < 0)
		return NULL;

	auto_json json_object *answer = cloud_json(&api, &request, err);
	const char *id = api_text(answer, "snapshot.id");
	if (answer == NULL)
		return NULL;
	if (!streq(api_text(answer, "snapshot.status"), "created")) {
		error_set(err, ABX_PROVIDER, "Vercel could not take the snapshot");
		return NULL;
	}

	auto_json json_object *stopped = fetch_settled(name, NULL, err);
	if (stopped == NULL ||
	    (!streq(api_text(stopped, "sandbox.currentSnapshotId"), id) &&
		api_update(name, js_object(JS_STR("currentSnapshotId", id)), err) < 0))
		return NULL;
	snapshots_drop_pause(js_get(box, "sandbox"));
	return xstrdup(id);
}

static const char *
name_in(struct epp_call *call)
{
	return api_text(call->params, "sandbox_id");
}

int
snapshots_pause(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *box = fetch_settled(name_in(call), call, err);

	if (box == NULL || api_has_status(box, "paused"))
		return box != NULL ? 0 : -1;

	auto_free char *id = capture(box, PAUSE_LIMIT_MS, err);
	return id != NULL ? 0 : -1;
}

int
snapshots_resume(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *box = fetch_settled(name_in(call), call, err);

	if (box == NULL || api_has_status(box, "running"))
		return box != NULL ? 0 : -1;

	auto_json json_object *awake = wake(name_in(call), EPP_LIFETIME_DEFAULT_S * INT64_C(1000), err);
	return awake != NULL ? 0 : -1;
}

/* A sandbox that was running is started again, after a failure too, with the lifetime that it had left. */
int
snapshots_create(struct epp_call *call, struct abx_error *err)
{
	const char *name = name_in(call);
	auto_json json_object *before = fetch_settled(name, call, err);
	struct abx_error second;

	if (before == NULL)
		return -1;

	bool was_running = api_has_status(before, "running");
	int64_t left_ms = api_deadline_ms(before) - wall_ms();
	auto_json json_object *box =
	    was_running ? js_ref(before) : wake(name, EPP_LIFETIME_DEFAULT_S * INT64_C(1000), err);
	auto_json json_object *envs = box != NULL ? session_read_envs(name, call, err) : NULL;
	auto_json json_object *notes =
	    js_object(JS_REF("envs", envs), JS_REF("cpu", cloud_member(box, "session.vcpus")));
	auto_free char *id = envs != NULL ? capture(box, 0, err) : NULL;
	bool is_saved = id != NULL && memo_save(api_data_dir, id, notes, err) == 0;
	auto_json json_object *after = was_running
	    ? wake(name, left_ms > LIFETIME_MIN_MS ? left_ms : LIFETIME_MIN_MS, is_saved ? err : &second)
	    : js_ref(before);
	if (!is_saved || after == NULL)
		return id != NULL ? error_suggest(err, "The sandbox's files are in Vercel's snapshot %s.", id) : -1;
	call->result = js_object(JS_STR("ref", id));
	return 0;
}

static json_object *
list_all(const char *path, const char *items, struct epp_call *call, struct abx_error *err)
{
	const struct cloud_request request = { "GET", path,
		.query = API_QUERY(CLOUD_PAIR("project", api_project), CLOUD_PAIR("limit", "50")), .call = call };

	return cloud_all_pages(&api, &request, &API_PAGING(items), err);
}

int
snapshots_list(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *snapshots = list_all("/v2/sandboxes/snapshots", "snapshots", call, err);

	if (snapshots == NULL)
		return -1;

	json_object *checkpoints = js_array();
	js_foreach (snapshot, snapshots)
		if (streq(api_text(snapshot, "status"), "created"))
			js_append(checkpoints,
			    js_object(
				JS_REF("ref", js_get(snapshot, "id")), JS_REF("size", js_get(snapshot, "sizeBytes"))));
	call->result = js_object(JS_OWN("checkpoints", checkpoints));
	return 0;
}

int
snapshots_delete(struct epp_call *call, struct abx_error *err)
{
	const char *ref = api_text(call->params, "ref");
	auto_json json_object *sandboxes = list_all("/v2/sandboxes", "sandboxes", call, err);

	if (sandboxes == NULL)
		return -1;
	js_foreach (sandbox, sandboxes) {
		if (js_is_bool(js_get(sandbox, "persistent"), true) &&
		    streq(api_text(sandbox, "currentSnapshotId"), ref)) {
			call->result = js_object(JS_BOOL("in_use", true));
			return 0;
		}
	}

	auto_json json_object *found = ask_about("GET", ref, err);
	auto_json json_object *deleted = found != NULL ? ask_about("DELETE", ref, err) : NULL;
	if (deleted != NULL || err->code == ABX_NO_TEMPLATE)
		memo_erase(api_data_dir, ref);
	return deleted != NULL ? 0 : -1;
}
