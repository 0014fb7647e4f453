/* The life of a sandbox. */
#include "plugins/envd/control.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "plugins/cloud/absence.h"
#include "plugins/cloud/memo.h"
#include "plugins/cloud/pages.h"
#include "plugins/cloud/params.h"
#include "plugins/cloud/wait.h"
#include "plugins/envd/roster.h"

#define PAGE_SIZE_DEFAULT 100
#define SETTLE_LIMIT_MS 60000
#define IMAGE_ADVICE "To use an image, make a template from a Dockerfile with `abx provider prepare`."

struct control_dialect control;

/* Each size of a sandbox: its name in EPP, and on the wire. */
static const struct {
	const char *ours, *theirs;
} sizes[] = { { "cpu", "cpuCount" }, { "memory", "memoryMB" }, { "disk", "diskSizeMB" } };

static void
explain(const struct cloud *, int status, json_object *, struct abx_error *err)
{
	if (status == 401)
		err->code = ABX_BAD_KEY;
}

int
control_set_api(const char *name, const char *url, const char *header, const char *key, struct abx_error *err)
{
	static struct cloud_pair headers[2];

	if (cloud_check_url("base_url", url, err) < 0)
		return -1;
	if (is_set(key))
		headers[0] = CLOUD_SECRET(
		    xstrdup(header), xformat("%s%s", streq(header, "Authorization") ? "Bearer " : "", key));
	control.api = (struct cloud){ name, xstrdup(url), headers, .explain = explain };
	return 0;
}

/* A wrong address gives 404 too, and that must not pass for "gone". */
static int
check_address(struct abx_error *err)
{
	static atomic_bool is_right;
	const struct cloud_request list = { "GET", control.lists_by_v1 ? "/sandboxes" : "/v2/sandboxes",
		.query = control.lists_by_v1 ? NULL : CLOUD_PAIRS(CLOUD_PAIR("limit", "1")) };
	struct abx_error verdict;

	if (is_right)
		return 0;

	bool has_list = cloud_send(&control.api, &list, &verdict) == 0;
	is_right = has_list;
	if (has_list || verdict.code != ABX_NO_RESOURCE)
		return 0;
	error_set(err, ABX_CONFIG, "%s is not at %s: that has no list of sandboxes", control.api.name, control.api.url);
	return error_suggest(err, "Correct the provider's base_url.");
}

json_object *
control_ask(const char *id, struct cloud_request request, struct abx_error *err)
{
	request.args = CLOUD_ARGS(id);
	request.not_found = ABX_NO_SANDBOX;

	json_object *answer = cloud_json(&control.api, &request, err);
	if (answer != NULL)
		return answer;
	/* E2B refuses an id that it could not have made. */
	if (err->code == ABX_BAD_VALUE && strcasestr(err->msg, "invalid sandbox id") != NULL)
		err->code = ABX_NO_SANDBOX;
	if (err->code != ABX_NO_SANDBOX || check_address(err) < 0)
		return NULL;
	if (streq(request.path, "/sandboxes/{}")) {
		absence_gone(&control.api, id, err);
		return NULL;
	}

	/* 404 is also what a paused sandbox gets, and a route that the server lacks. */
	struct abx_error first = *err;
	auto_json json_object *detail = roster_fetch(id, request.call, err);
	if (detail != NULL && roster_check_awake(detail, err) == 0) {
		*err = first;
		err->code = ABX_UNSUPPORTED;
	}
	return NULL;
}

static int
tell(const char *id, struct cloud_request request, struct abx_error *err)
{
	auto_json json_object *answer = control_ask(id, request, err);

	return answer != NULL ? 0 : -1;
}

static const char *
status_of(json_object *sandbox)
{
	static const char *const names[][2] = { { "running", "running" }, { "paused", "paused" },
		{ "pausing", "stopping" }, { "creating", "creating" }, { "resuming", "creating" },
		{ "dead", "stopped" }, { "stopped", "stopped" } };
	const char *state = js_as_string(js_get(sandbox, "state")) ?: js_as_string(js_get(sandbox, "status"));

	for (size_t i = 0; is_set(state) && i < countof(names); i++)
		if (strcasecmp(names[i][0], state) == 0)
			return names[i][1];
	return is_set(state) ? "error" : "running";
}

static json_object *
convert(json_object *sandbox)
{
	const char *alias = js_as_string(js_get(sandbox, "alias"));
	json_object *record = js_object(JS_REF("sandbox_id", js_get(sandbox, "sandboxID")),
	    JS_STR("template", is_set(alias) ? alias : js_as_string(js_get(sandbox, "templateID"))),
	    JS_STR("status", status_of(sandbox)), JS_REF("metadata", js_get(sandbox, "metadata")),
	    JS_REF("created_at", js_get(sandbox, "startedAt")),
	    JS_OPTIONAL(JS_REF("region", js_get(sandbox, "region"))));

	if (js_has(js_get(record, "metadata"), ROSTER_ENVS_MARK))
		js_remove(js_get(record, "metadata"), ROSTER_ENVS_MARK);
	/* A paused sandbox does not expire, and CubeSandbox gives the start for an end that it does not know. */
	if (!streq(status_of(sandbox), "paused") &&
	    !streq(js_as_text(js_get(sandbox, "endAt")), js_as_text(js_get(sandbox, "startedAt"))))
		js_set(record, JS_REF("expires_at", js_get(sandbox, "endAt")));
	for (size_t i = 0; i < countof(sizes); i++)
		js_set(record, JS_OPTIONAL(JS_REF(sizes[i].ours, js_get(sandbox, sizes[i].theirs))));
	return record;
}

int
control_get(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *detail = NULL;
	const char *id;

	if (params_id(call, &id, err) < 0 || (detail = roster_fetch(id, call, err)) == NULL)
		return -1;
	call->result = convert(detail);
	return 0;
}

static json_object *
list_by_v1(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *answer =
	    cloud_json(&control.api, &(struct cloud_request){ "GET", "/sandboxes", .call = call }, err);
	json_object *items = js_get(answer, "sandboxes") ?: js_get(answer, "data") ?: answer;

	if (js_is(items, json_type_array))
		return js_ref(items);
	if (answer != NULL)
		error_set(err, ABX_PROVIDER, "the answer of %s holds no list", control.api.name);
	return NULL;
}

/* The engine filters by metadata itself, which spares us that each server decodes that filter differently. */
int
control_list(struct epp_call *call, struct abx_error *err)
{
	const char *status = "", *given_cursor = NULL;

	if (js_read(call->params, err, JS_FIELD("status", &status), JS_FIELD("cursor", &given_cursor)) < 0)
		return -1;

	auto_free char *cursor = xstrdup(given_cursor);
	auto_free char *limit = xformat("%" PRId64, control.page_size ?: PAGE_SIZE_DEFAULT);
	const struct cloud_request request = { "GET", "/v2/sandboxes", .call = call,
		.query = CLOUD_PAIRS(CLOUD_PAIR("limit", limit),
		    CLOUD_PAIR("state", streq(status, "running") || streq(status, "paused") ? status : NULL)) };
	auto_json json_object *items = control.lists_by_v1
	    ? list_by_v1(call, err)
	    : cloud_page(&control.api, &request, &CONTROL_PAGING, &cursor, err);
	if (items == NULL)
		return -1;

	json_object *records = js_array();
	js_foreach (item, items)
		js_append(records, convert(item));
	call->result = js_object(JS_OWN("sandboxes", records), JS_OPTIONAL(JS_STR("next", cursor)));
	return 0;
}

int
control_doctor(struct epp_call *call, struct abx_error *err)
{
	return cloud_doctor(&control.api, control_list, call, err);
}

int
control_discard(const char *id, struct abx_error *err)
{
	const struct cloud_request request = { "DELETE", "/sandboxes/{}", .silence_ms = CONTROL_SLOW_MS };

	memo_forget(id);
	return tell(id, request, err) < 0 && err->code != ABX_NO_SANDBOX ? -1 : 0;
}

int
control_kill(struct epp_call *call, struct abx_error *err)
{
	const char *id;

	return params_id(call, &id, err) < 0 ? -1 : control_discard(id, err);
}

static bool
names_image(const char *template)
{
	size_t host_len = strcspn(template, "/");

	if (!control.tags_templates)
		return strpbrk(template, "/:@") != NULL;
	return strchr(template, '@') != NULL || (template[host_len] == '/' && strcspn(template, ".:") < host_len);
}

static json_object *
describe_wish(json_object *params, struct abx_error *err)
{
	const char *template = "base", *checkpoint = NULL, *gpu = NULL;
	int64_t timeout = EPP_LIFETIME_DEFAULT_S;
	json_object *metadata = NULL, *envs = NULL;
	bool secure = true;

	if (js_read(params, err, JS_FIELD("template", &template), JS_FIELD("checkpoint", &checkpoint),
		JS_FIELD("timeout", &timeout, .min = 1), JS_FIELD("metadata", &metadata, .shape = JS_STRING_MAP),
		JS_FIELD("envs", &envs, .shape = JS_ENVIRONMENT), JS_FIELD("gpu", &gpu),
		JS_FIELD("secure", &secure)) < 0)
		return NULL;
	if (checkpoint == NULL && names_image(template)) {
		error_set(err, ABX_NO_TEMPLATE, "%.200s names an image, and %s takes only its own templates", template,
		    control.api.name);
		error_suggest(err, IMAGE_ADVICE);
		return NULL;
	}

	auto_json json_object *body = js_object(JS_STR("templateID", checkpoint ?: template),
	    JS_INT("timeout", timeout), JS_BOOL("secure", secure), JS_OWN("metadata", js_copy(metadata)));
	if (checkpoint != NULL)
		js_set(js_get(body, "metadata"), JS_STR(ROSTER_ENVS_MARK, "file"));
	else if (js_count(envs) > 0)
		js_set(body, JS_REF("envVars", envs));
	for (size_t i = 0; i < countof(sizes); i++) {
		if (js_get(params, sizes[i].ours) != NULL && !control.takes_sizes) {
			error_set(err, ABX_UNSUPPORTED, "%s cannot set \"%s\": the template decides", control.api.name,
			    sizes[i].ours);
			return NULL;
		}
		js_set(body, JS_OPTIONAL(JS_REF(sizes[i].theirs, js_get(params, sizes[i].ours))));
	}
	if (control.shape_create != NULL && control.shape_create(params, body, err) < 0)
		return NULL;
	if (is_set(gpu) && !js_has(body, "gpu")) {
		error_set(err, ABX_UNSUPPORTED, "%s offers no \"gpu\"", control.api.name);
		return NULL;
	}
	return take(&body);
}

/* A server that does not know these fields ignores them. */
static int
check_sizes(const char *id, json_object *params, json_object *record, struct abx_error *err)
{
	auto_json json_object *detail = NULL;

	for (size_t i = 0; i < countof(sizes); i++) {
		json_object *wanted = js_get(params, sizes[i].ours);

		if (wanted == NULL)
			continue;
		if (detail == NULL && (detail = roster_fetch(id, NULL, err)) == NULL)
			return -1;

		json_object *granted = js_get(detail, sizes[i].theirs);
		if (js_as_number(granted) != js_as_number(wanted))
			return error_set(err, ABX_UNSUPPORTED, "%s cannot set \"%s\" to %s: the template has %s",
			    control.api.name, sizes[i].ours, js_as_text(wanted), js_as_text(granted));
		js_set(record, JS_REF(sizes[i].ours, granted));
	}
	return 0;
}

json_object *
control_adopt(json_object *made, json_object *params, struct abx_error *err)
{
	int64_t now_ms = wall_ms(), timeout = EPP_LIFETIME_DEFAULT_S;

	if (roster_note(made, err) < 0 || js_read(params, err, JS_FIELD("timeout", &timeout)) < 0)
		return NULL;

	json_object *record = convert(made);
	if (js_get(record, "metadata") == NULL)
		js_set(record, JS_REF("metadata", js_get(params, "metadata")));
	if (js_get(record, "created_at") == NULL)
		js_set(record, JS_STR("created_at", iso_time_format(now_ms).text),
		    JS_STR("expires_at", iso_time_format(now_ms + timeout * 1000).text));
	return record;
}

/* The imitations say it with a 400 or a 500. */
static bool
means_no_template(const struct abx_error *err)
{
	return strcasestr(err->msg, "template") != NULL && strcasestr(err->msg, "not found") != NULL;
}

/* It is not cancelled: the engine kills a sandbox whose answer comes too late, but only if it learns the id. */
int
control_create(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *body = describe_wish(call->params, err);
	const struct cloud_request request = { "POST", "/sandboxes", .json = body, .silence_ms = CONTROL_SLOW_MS,
		.not_found = ABX_NO_TEMPLATE };
	auto_json json_object *made = body != NULL ? cloud_json(&control.api, &request, err) : NULL;
	const char *id = js_as_string(js_get(made, "sandboxID"));
	bool files_envs = control.drops_envs || js_get(call->params, "checkpoint") != NULL;
	struct abx_error second;

	if (made == NULL) {
		if (body != NULL && (err->code == ABX_NO_TEMPLATE || means_no_template(err)) &&
		    check_address(err) == 0) {
			err->code = ABX_NO_TEMPLATE;
			error_suggest(err, "Check the template's name. " IMAGE_ADVICE);
		}
		return -1;
	}
	if ((call->result = control_adopt(made, call->params, err)) != NULL &&
	    check_sizes(id, call->params, call->result, err) == 0 &&
	    (!files_envs || roster_keep_envs(id, js_get(call->params, "envs"), err) == 0))
		return 0;
	if (is_set(id) && control_discard(id, &second) < 0)
		error_suggest(
		    err, "The sandbox %.100s could not be killed, and lives until its timeout: %s", id, second.msg);
	return -1;
}

int
control_set_timeout(struct epp_call *call, struct abx_error *err)
{
	const char *id;
	int64_t timeout;

	if (params_id(call, &id, err) < 0 || params_timeout(call, &timeout, err) < 0)
		return -1;

	auto_json json_object *body = js_object(JS_INT("timeout", timeout));
	return tell(id,
	    (struct cloud_request){ "POST", "/sandboxes/{}/timeout", .json = body, .call = call, .repeat = CLOUD_SAFE },
	    err);
}

/* 1 if the sandbox has that status now. */
static int
has_status(const char *id, const char *status, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *detail = roster_fetch(id, call, err);

	return detail == NULL ? -1 : streq(status_of(detail), status);
}

/* Some servers answer before the change is over, and all call it a conflict when there is nothing to change. */
static int
change_status(struct epp_call *call, const char *status, const char *path, json_object *body, struct abx_error *err)
{
	struct cloud_poll poll = { "the sandbox to change its state", SETTLE_LIMIT_MS, .call = call };
	auto_reply struct cloud_reply reply = { 0 };
	const struct cloud_request request = { "POST", path, .json = body, .call = call, .repeat = CLOUD_SAFE,
		.silence_ms = CONTROL_SLOW_MS, .reply = &reply };
	struct abx_error second;
	const char *id;
	int reached;

	if (params_id(call, &id, err) < 0 || (reached = has_status(id, status, call, err)) < 0)
		return -1;
	if (reached)
		return 0;

	auto_json json_object *answer = control_ask(id, request, err);
	if (answer == NULL)
		return reply.status == 409 && has_status(id, status, call, &second) == 1 ? 0 : -1;
	if (js_has(answer, "sandboxID") && roster_note(answer, err) < 0)
		return -1;
	while ((reached = has_status(id, status, call, err)) == 0)
		if (cloud_poll_pause(&poll, err) < 0)
			return -1;
	return reached < 0 ? -1 : 0;
}

int
control_pause(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *body = js_object();

	return change_status(call, "paused", "/sandboxes/{}/pause", body, err);
}

/* A pause ends the old lifetime, and the servers' default for the new one is 15 s. */
int
control_resume(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *body = js_object(JS_INT("timeout", EPP_LIFETIME_DEFAULT_S));

	return change_status(
	    call, "running", control.resumes_by_v1 ? "/sandboxes/{}/resume" : "/sandboxes/{}/connect", body, err);
}
