/* Daytona: the life of its sandboxes and snapshots. */
#include <inttypes.h>

#include "epp/text.h"
#include "plugins/cloud/memo.h"
#include "plugins/cloud/wish.h"
#include "plugins/daytona/api.h"
#include "plugins/daytona/toolbox.h"

#define MIB_PER_GB 1024
#define SNAPSHOT_LIMIT_MS 3000000
#define SNAPSHOT_UNSEEN_MS 900000 /* a new snapshot may answer 404 for this long */

static const char *
id_in(struct epp_call *call)
{
	return js_as_string(js_get(call->params, "sandbox_id")) ?: "";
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
order(json_object *body, struct abx_error *err)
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
order_snapshot_or_image(const char *template, json_object *body, struct abx_error *err)
{
	json_object *made = order(body, err);

	if (made != NULL || err->code != ABX_NO_TEMPLATE || template == NULL || strpbrk(template, ":/") == NULL ||
	    strpbrk(template, " \t\r\n\\") != NULL)
		return made;

	auto_free char *dockerfile = xformat("FROM %s\n", template);
	js_remove(body, "snapshot");
	js_set(body, JS_OWN("buildInfo", js_object(JS_STR("dockerfileContent", dockerfile))));
	return order(body, err);
}

static int
create(struct epp_call *call, struct abx_error *err)
{
	auto_wish struct wish wish = { 0 };
	auto_json json_object *body = NULL;
	struct abx_error second;

	if (wish_read(&wish, call->params, api_data_dir, err) < 0 || (body = describe(&wish, err)) == NULL)
		return -1;

	auto_json json_object *sandbox =
	    api_settle(order_snapshot_or_image(wish.template, body, err), "running", call, err);
	if (sandbox != NULL) {
		call->result = convert(sandbox);
		return 0;
	}
	if (err->code != ABX_BAD_KEY && err->code != ABX_NETWORK && discard(wish.name, &second) < 0)
		error_suggest(err, "A sandbox %s may live until its timeout: %s", wish.name, second.msg);
	return -1;
}

static int
get(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *sandbox = api_fetch(id_in(call), call, err);

	return sandbox != NULL && (call->result = convert(sandbox)) != NULL ? 0 : -1;
}

static int
list(struct epp_call *call, struct abx_error *err)
{
	auto_free char *cursor = xstrdup(js_as_string(js_get(call->params, "cursor")));
	auto_json json_object *items = cloud_page(&api,
	    &(struct cloud_request){
		"GET", "/sandbox", .query = CLOUD_PAIRS(CLOUD_PAIR("limit", "200")), .call = call },
	    &(struct cloud_paging){ "cursor", "items", .next_member = "nextCursor" }, &cursor, err);

	if (items == NULL)
		return -1;

	json_object *records = js_array();
	js_foreach (item, items)
		if (!api_is_gone(item))
			js_append(records, convert(item));
	call->result = js_object(JS_OWN("sandboxes", records), JS_OPTIONAL(JS_STR("next", cursor)));
	return 0;
}

static int
doctor(struct epp_call *call, struct abx_error *err)
{
	return cloud_doctor(&api, list, call, err);
}

static int
kill_sandbox(struct epp_call *call, struct abx_error *err)
{
	return discard(id_in(call), err);
}

static int
set_timeout(struct epp_call *call, struct abx_error *err)
{
	int64_t timeout_s, minutes;

	if (js_read(call->params, err, JS_FIELD("timeout", &timeout_s, .required = true, .min = 1, .max = INT32_MAX)) <
		0 ||
	    (minutes = to_minutes(timeout_s, err)) < 0)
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

	if (preview == NULL)
		return -1;
	if (js_read(preview, err, JS_FIELD("url", &url, .required = true), JS_FIELD("token", &token)) < 0)
		return error_recode(err, ABX_PROVIDER, "the answer of Daytona");
	call->result = js_object(
	    JS_STR("url", url), JS_OWN("headers", js_object(JS_OPTIONAL(JS_STR("x-daytona-preview-token", token)))));
	return 0;
}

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
static int
create_checkpoint(struct epp_call *call, struct abx_error *err)
{
	const char *id = id_in(call), *tag;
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
	    memo_save(api_data_dir, tag, notes, err) < 0)
		return -1;
	call->result = js_object(JS_STR("ref", tag), JS_BOOL("memory", is_vm));
	return 0;
}

static json_object *
list_snapshots(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *snapshots = js_array();

	for (int64_t page = 1, pages = 1; page <= pages; page++) {
		auto_free char *digits = xformat("%" PRId64, page);
		const struct cloud_request request = { "GET", "/snapshots",
			.query = CLOUD_PAIRS(CLOUD_PAIR("page", digits), CLOUD_PAIR("limit", "200")), .call = call };
		auto_json json_object *answer = cloud_json(&api, &request, err);
		json_object *items;

		if (answer == NULL)
			return NULL;
		if (js_read(answer, err, JS_FIELD("items", &items, .required = true, .shape = JS_ARRAY),
			JS_FIELD("totalPages", &pages, .required = true, .max = UINT16_MAX)) < 0) {
			error_recode(err, ABX_PROVIDER, "the answer of Daytona");
			return NULL;
		}
		js_foreach (item, items)
			if (list_index(JS_CHOICES("active", "inactive"), js_as_text(js_get(item, "state"))) >= 0)
				js_append(snapshots, js_ref(item));
	}
	return take(&snapshots);
}

static int
list_checkpoints(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *snapshots = list_snapshots(call, err);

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

	auto_json json_object *snapshots = list_snapshots(call, err);
	if (snapshots == NULL)
		return NULL;
	js_foreach (snapshot, snapshots)
		if (streq(js_as_text(js_get(snapshot, "name")), name))
			return js_ref(snapshot);
	error_set(err, ABX_NO_TEMPLATE, "Daytona has no snapshot %.200s", name);
	return NULL;
}

static int
delete_checkpoint(struct epp_call *call, struct abx_error *err)
{
	const char *ref;

	if (js_read(call->params, err, JS_FIELD("ref", &ref, .required = true)) < 0)
		return -1;

	auto_json json_object *snapshot = find_snapshot(ref, call, err);
	if (snapshot == NULL) {
		if (err->code == ABX_NO_TEMPLATE)
			memo_erase(api_data_dir, ref);
		return -1;
	}

	const struct cloud_request request = { "DELETE", "/snapshots/{}",
		CLOUD_ARGS(js_as_text(js_get(snapshot, "id"))), .call = call, .not_found = ABX_NO_TEMPLATE };
	if (cloud_send(&api, &request, err) == 0)
		memo_erase(api_data_dir, ref);
	else if (err->code == ABX_NO_TEMPLATE) /* it was just seen, so the next prune must look again */
		call->result = js_object(JS_BOOL("in_use", true));
	else
		return -1;
	return 0;
}

int
main(void)
{
	static const struct epp_method methods[] = {
		{ "sandbox.create", .run = create },
		{ "sandbox.get", .run = get },
		{ "sandbox.list", .run = list },
		{ "sandbox.kill", .run = kill_sandbox },
		{ "sandbox.set_timeout", .run = set_timeout },
		{ "sandbox.pause", .run = pause_or_resume },
		{ "sandbox.resume", .run = pause_or_resume },
		{ "ports.url", .run = port_url },
		{ "checkpoint.create", .run = create_checkpoint },
		{ "checkpoint.list", .run = list_checkpoints },
		{ "checkpoint.delete", .run = delete_checkpoint },
		{ "provider.doctor", .run = doctor },
		SHELL_METHODS(toolbox_serve),
		TERMINAL_METHODS(toolbox_serve),
		{ 0 },
	};

	epp_serve(&(struct epp_provider){ "daytona", PACKAGE_VERSION, api_configure, methods });
}
