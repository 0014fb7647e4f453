#include "plugins/envd/control.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdatomic.h>

#include "epp/text.h"
#include "plugins/cloud/absence.h"
#include "plugins/cloud/memo.h"
#include "plugins/cloud/pages.h"
#include "plugins/cloud/params.h"
#include "plugins/cloud/wait.h"
#include "plugins/envd/roster.h"

#define PAGE_SIZE_DEFAULT 100
#define SETTLE_LIMIT_MS 60000

struct control_dialect control;

const struct control_size control_sizes[] = { { "cpu", "cpuCount" }, { "memory", "memoryMB" },
	{ "disk", "diskSizeMB" } };

static void
explain(const struct cloud *, int status, json_object *, struct abx_error *err)
{
	if (status == 401)
		err->code = ABX_BAD_KEY;
}

int
control_check_host(const char *setting, const char *text, struct abx_error *err)
{
	const char *end = text[0] == '[' ? text + 1 + strspn(text + 1, "0123456789abcdefABCDEF:.")
					 : text + strspn(text, CONTROL_NAME_CHARACTERS);
	bool has_host = text[0] == '[' ? *end++ == ']' : end > text;
	int64_t port;

	if (has_host &&
	    (*end == '\0' ||
		(*end == ':' && isdigit((unsigned char)end[1]) && text_to_int(end + 1, &port) && port <= UINT16_MAX)))
		return 0;
	return error_set(
	    err, ABX_CONFIG, "%s must be a host with an optional port, and no scheme, user or path", setting);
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

int
control_check_address(struct abx_error *err)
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
	if (err->code != ABX_NO_SANDBOX || control_check_address(err) < 0)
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

json_object *
control_record(json_object *sandbox)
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
	for (size_t i = 0; i < countof(control_sizes); i++)
		js_set(record, JS_OPTIONAL(JS_REF(control_sizes[i].ours, js_get(sandbox, control_sizes[i].theirs))));
	return record;
}

int
control_get(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *detail = NULL;
	const char *id;

	if (params_id(call, &id, err) < 0 || (detail = roster_fetch(id, call, err)) == NULL)
		return -1;
	call->result = control_record(detail);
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
		js_append(records, control_record(item));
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
