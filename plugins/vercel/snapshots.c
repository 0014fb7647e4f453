#include "plugins/vercel/snapshots.h"

#include "plugins/cloud/notes.h"
#include "plugins/cloud/pages.h"
#include "plugins/cloud/wish.h"
#include "plugins/vercel/api.h"
#include "plugins/vercel/session.h"

#define PAUSE_LIMIT_MS (INT64_C(365) * 24 * 3600 * 1000)
#define SNAPSHOT_SILENCE_MS 1800000
#define LIFETIME_MIN_MS 10000
#define CHECKPOINT_AWAKE_MS 60000 /* a paused sandbox must not expire while its variables are read */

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

	if (answer != NULL && streq(method, "GET") && streq(cloud_text(answer, "snapshot.status"), "deleted")) {
		error_set(err, ABX_NO_TEMPLATE, "Vercel has deleted the snapshot %s", id);
		return NULL;
	}
	return take(&answer);
}

void
snapshots_drop_pause(json_object *sandbox)
{
	const char *id = cloud_text(sandbox, "currentSnapshotId");
	struct abx_error ignored;

	if (!is_ours(cloud_text(sandbox, "name")) || !is_set(id))
		return;

	auto_json json_object *found = ask_about("GET", id, &ignored);
	if (js_as_number(cloud_member(found, "snapshot.expiresAt")) > 0)
		json_object_put(ask_about("DELETE", id, &ignored));
}

static json_object *
fetch_settled(const char *name, struct epp_call *call, struct abx_error *err)
{
	return api_settle(api_fetch(name, false, call, err), call, err);
}

static json_object *
list_all(const char *path, const char *items, struct epp_call *call, struct abx_error *err)
{
	const struct cloud_request request = { "GET", path,
		.query = API_QUERY(CLOUD_PAIR("project", api_project), CLOUD_PAIR("limit", "50")), .call = call };

	return cloud_all_pages(&api, &request, &API_PAGING(items), err);
}

static bool
holds_files_of(json_object *snapshot, json_object *box)
{
	return streq(cloud_text(snapshot, "status"), "created") &&
	    streq(cloud_text(snapshot, "sourceSessionId"), cloud_text(box, "session.id"));
}

/* The snapshot of a paused box's last session.  After a lost answer the current one is an older one. */
static json_object *
find_latest(json_object *box, struct abx_error *err)
{
	const char *id = cloud_text(box, "sandbox.currentSnapshotId");
	auto_json json_object *current = is_set(id) ? ask_about("GET", id, err) : NULL;

	if (holds_files_of(js_get(current, "snapshot"), box))
		return js_ref(js_get(current, "snapshot"));

	auto_json json_object *snapshots = list_all("/v2/sandboxes/snapshots", "snapshots", NULL, err);
	if (snapshots == NULL)
		return NULL;
	js_foreach (snapshot, snapshots)
		if (holds_files_of(snapshot, box))
			return js_ref(snapshot);
	error_set(err, ABX_PROVIDER, "Vercel lists no snapshot of the sandbox's last session, %s",
	    cloud_text(box, "session.id"));
	error_suggest(err, "The sandbox stays paused, since an older snapshot would lose work. Try again later.");
	return NULL;
}

static int
make_current(json_object *box, json_object *snapshot, struct abx_error *err)
{
	const char *id = cloud_text(snapshot, "id");

	if (streq(cloud_text(box, "sandbox.currentSnapshotId"), id))
		return 0;
	return api_update(cloud_text(box, "sandbox.name"), js_object(JS_STR("currentSnapshotId", id)), err);
}

static int
let_expire(const char *name, struct abx_error *err)
{
	return api_update(name, js_object(JS_BOOL("persistent", false)), err);
}

/* Starts a paused box on its latest files, with the time that it had left, or at least least_ms. */
static json_object *
wake(json_object *paused, int64_t least_ms, struct abx_error *err)
{
	const char *name = cloud_text(paused, "sandbox.name");
	auto_json json_object *snapshot = find_latest(paused, err);

	if (snapshot == NULL || make_current(paused, snapshot, err) < 0)
		return NULL;

	json_object *stopped_at = cloud_member(paused, "session.requestedStopAt");
	int64_t left_ms = api_deadline_ms(paused) -
	    (int64_t)js_as_number(js_is_number(stopped_at) ? stopped_at : js_get(snapshot, "createdAt"));
	if (is_ours(name) &&
	    api_update(name, js_object(JS_INT("timeout", left_ms > least_ms ? left_ms : least_ms)), err) < 0)
		return NULL;

	auto_json json_object *box = api_settle(api_fetch(name, true, NULL, err), NULL, err);
	if (box == NULL || (is_ours(name) && let_expire(name, err) < 0))
		return NULL;
	/* Nobody is there to delete it when the sandbox expires. */
	if (api_has_status(box, "running"))
		snapshots_drop_pause(js_get(box, "sandbox"));
	return take(&box);
}

static json_object *
order_snapshot(json_object *box, int64_t expiration_ms, struct abx_error *err)
{
	auto_json json_object *body = js_object(JS_INT("expiration", expiration_ms));
	const struct cloud_request request = { "POST", API_SESSION "/snapshot",
		CLOUD_ARGS(cloud_text(box, "session.id")), API_QUERY(), .json = body,
		.silence_ms = SNAPSHOT_SILENCE_MS };

	if (api_update(cloud_text(box, "sandbox.name"), js_object(JS_BOOL("persistent", true)), err) < 0)
		return NULL;

	auto_json json_object *answer = cloud_json(&api, &request, err);
	if (streq(cloud_text(answer, "snapshot.status"), "created"))
		return js_ref(js_get(answer, "snapshot"));
	if (answer != NULL)
		error_set(err, ABX_PROVIDER, "Vercel could not take the snapshot");
	return NULL;
}

/* Leaves a running sandbox paused on a new snapshot, and returns its id. */
static char *
capture(json_object *box, int64_t expiration_ms, struct abx_error *err)
{
	const char *name = cloud_text(box, "sandbox.name");
	struct abx_error second;
	auto_json json_object *snapshot = order_snapshot(box, expiration_ms, err);
	auto_json json_object *after = fetch_settled(name, NULL, snapshot != NULL ? err : &second);

	if (after == NULL)
		return NULL;
	if (snapshot == NULL && api_has_status(after, "paused"))
		snapshot = find_latest(after, &second);
	else if (snapshot == NULL && is_ours(name) && let_expire(name, &second) < 0)
		error_suggest(err, "The sandbox will be paused when its time is up. Kill it when you are done.");
	if (snapshot == NULL || make_current(after, snapshot, err) < 0)
		return NULL;
	snapshots_drop_pause(js_get(box, "sandbox"));
	return xstrdup(cloud_text(snapshot, "id"));
}

static int
ensure_running(const char *name, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *box = fetch_settled(name, call, err);

	if (box == NULL || api_has_status(box, "running"))
		return box != NULL ? 0 : -1;

	auto_json json_object *awake = wake(box, LIFETIME_MIN_MS, err);
	return awake != NULL ? 0 : -1;
}

static const char *
name_in(struct epp_call *call)
{
	return cloud_text(call->params, "sandbox_id");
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
	return ensure_running(name_in(call), call, err);
}

/*
 * Vercel's snapshots have no names, so the notes tie each to its tag.  Until its id is known, they go by the session
 * that it ends.
 */
static char *
intent_key(const char *session)
{
	return xformat("session %s", session);
}

static bool
may_have_happened(const struct abx_error *err)
{
	return err->code == ABX_CONNECTION || err->code == ABX_NETWORK || err->code == ABX_PROVIDER_TIMEOUT;
}

/* Returns the snapshot's id, and says whether its notes are saved. */
static char *
capture_noted(json_object *box, json_object *notes, bool *ret_saved, struct abx_error *err)
{
	auto_free char *key = intent_key(cloud_text(box, "session.id"));
	auto_json json_object *intent =
	    js_object(JS_REF("tag", js_get(notes, "tag")), JS_INT("until", wall_ms() + SNAPSHOT_SILENCE_MS));
	char *id = notes_save(key, intent, err) < 0 ? NULL : capture(box, 0, err);

	*ret_saved = id != NULL && notes_save(id, notes, err) == 0;
	if (*ret_saved || !may_have_happened(err))
		notes_erase(key);
	return id;
}

/* The tag of a checkpoint that was taken from this abx home, or NULL. */
static char *
tag_of(json_object *snapshot)
{
	auto_free char *key = intent_key(cloud_text(snapshot, "sourceSessionId"));
	struct abx_error unknown;
	auto_json json_object *notes = notes_load(cloud_text(snapshot, "id"), &unknown);

	if (notes == NULL || js_count(notes) > 0)
		return xstrdup(js_as_string(js_get(notes, "tag")));

	auto_json json_object *intent = notes_load(key, &unknown);
	bool fits = js_as_number(js_get(snapshot, "expiresAt")) == 0 &&
	    js_as_number(js_get(snapshot, "createdAt")) < js_as_number(js_get(intent, "until"));
	return fits ? xstrdup(js_as_string(js_get(intent, "tag"))) : NULL;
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
	auto_json json_object *box = was_running ? js_ref(before) : wake(before, CHECKPOINT_AWAKE_MS, err);
	auto_json json_object *envs = box != NULL ? session_read_envs(name, call, err) : NULL;
	auto_json json_object *notes = js_object(JS_REF("tag", js_get(call->params, "tag")), JS_REF("envs", envs),
	    JS_REF("cpu", cloud_member(box, "session.vcpus")),
	    JS_BOOL("offline", streq(js_as_text(cloud_member(box, "sandbox.networkPolicy.mode")), "deny-all")));
	bool is_saved = false;
	auto_free char *id = envs != NULL ? capture_noted(box, notes, &is_saved, err) : NULL;
	bool is_as_before = !was_running || ensure_running(name, NULL, is_saved ? err : &second) == 0;
	if (!is_saved || !is_as_before)
		return id != NULL ? error_suggest(err, "The sandbox's files are in Vercel's snapshot %s.", id) : -1;
	call->result = js_object(JS_STR("ref", id));
	return 0;
}

/* One that has a tag is also listed as "ID TAG", by which `abx prune` finds it if its answer was lost. */
int
snapshots_list(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *snapshots = list_all("/v2/sandboxes/snapshots", "snapshots", call, err);

	if (snapshots == NULL)
		return -1;

	json_object *checkpoints = js_array();
	js_foreach (snapshot, snapshots) {
		if (!streq(cloud_text(snapshot, "status"), "created"))
			continue;

		const char *id = cloud_text(snapshot, "id");
		auto_free char *tag = tag_of(snapshot), *tagged = tag != NULL ? xformat("%s %s", id, tag) : NULL;
		js_append(checkpoints, js_object(JS_STR("ref", id), JS_REF("size", js_get(snapshot, "sizeBytes"))));
		if (tagged != NULL)
			js_append(checkpoints, js_object(JS_STR("ref", tagged)));
	}
	call->result = js_object(JS_OWN("checkpoints", checkpoints));
	return 0;
}

int
snapshots_delete(struct epp_call *call, struct abx_error *err)
{
	const char *given = cloud_text(call->params, "ref");
	auto_free char *ref = xcheck(strndup(given, strcspn(given, " ")));
	auto_json json_object *sandboxes = list_all("/v2/sandboxes", "sandboxes", call, err);

	if (sandboxes == NULL)
		return -1;
	js_foreach (sandbox, sandboxes) {
		if (js_is_bool(js_get(sandbox, "persistent"), true) &&
		    streq(cloud_text(sandbox, "currentSnapshotId"), ref)) {
			call->result = js_object(JS_BOOL("in_use", true));
			return 0;
		}
	}

	auto_json json_object *found = ask_about("GET", ref, err);
	auto_json json_object *deleted = found != NULL ? ask_about("DELETE", ref, err) : NULL;
	if (deleted != NULL || err->code == ABX_NO_TEMPLATE)
		notes_erase(ref);
	if (deleted != NULL) {
		auto_free char *key = intent_key(cloud_text(found, "snapshot.sourceSessionId"));

		notes_erase(key);
	}
	return deleted != NULL ? 0 : -1;
}
