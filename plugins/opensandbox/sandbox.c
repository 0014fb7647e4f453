#include "plugins/opensandbox/sandbox.h"

#include <curl/curl.h>
#include <inttypes.h>

#include "plugins/cloud/memo.h"
#include "plugins/cloud/params.h"
#include "plugins/cloud/wait.h"
#include "plugins/opensandbox/execd.h"

#define DATE_LAG_MS 2000 /* a Date has whole seconds, and the server renews it once a second */

char *
sandbox_shape_text(struct sandbox_shape shape)
{
	return xformat(
	    "%" PRId64 "_%" PRId64 "%s", shape.millicores, shape.memory_mib, shape.runs_jupyter ? "_code" : "");
}

bool
sandbox_shape_parse(const char *text, struct sandbox_shape *ret_shape)
{
	char *rest;
	int64_t millicores = strtoll(text ?: "", &rest, 10),
		memory_mib = *rest == '_' ? strtoll(rest + 1, &rest, 10) : 0;

	if (millicores <= 0 || memory_mib <= 0)
		return false;
	*ret_shape = (struct sandbox_shape){ millicores, memory_mib, streq(rest, "_code") };
	return true;
}

static const char *
status_of(json_object *sandbox)
{
	static const char *const names[][2] = { { "Pending", "creating" }, { "Resuming", "creating" },
		{ "Running", "running" }, { "Pausing", "paused" }, { "Paused", "paused" }, { "Stopping", "stopping" },
		{ "Terminated", "stopped" } };

	for (size_t i = 0; i < countof(names); i++)
		if (streq(names[i][0], server_state(sandbox)))
			return names[i][1];
	return "error";
}

json_object *
sandbox_record(json_object *sandbox)
{
	json_object *metadata = js_copy(js_get(sandbox, "metadata"));
	json_object *record = js_object(JS_REF("sandbox_id", js_get(sandbox, "id")),
	    JS_REF("template", cloud_member(sandbox, "image.uri") ?: js_get(sandbox, "snapshotId")),
	    JS_STR("status", status_of(sandbox)), JS_OWN("metadata", metadata),
	    JS_REF("created_at", js_get(sandbox, "createdAt")), JS_REF("expires_at", js_get(sandbox, "expiresAt")));
	struct sandbox_shape shape;

	if (sandbox_shape_parse(js_as_string(js_get(metadata, SANDBOX_SHAPE_KEY)), &shape))
		js_set(record, JS_INT("memory", shape.memory_mib),
		    JS_OPTIONAL(JS_OWN("cpu", shape.millicores % 1000 == 0 ? js_int(shape.millicores / 1000) : NULL)));
	js_remove(metadata, SANDBOX_SHAPE_KEY);
	return record;
}

int
sandbox_get(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *sandbox = NULL;
	const char *id;

	if (params_id(call, &id, err) < 0 || (sandbox = server_describe(id, call, err)) == NULL)
		return -1;
	call->result = sandbox_record(sandbox);
	return 0;
}

int
sandbox_list(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *items = NULL;
	int64_t page = 1;

	if (js_read_text(call->params, err, JS_FIELD("cursor", &page, .min = 1, .max = INT32_MAX)) < 0 ||
	    (items = server_page("/sandboxes", &page, call, err)) == NULL)
		return -1;

	auto_free char *next = page != 0 ? xformat("%" PRId64, page) : NULL;
	json_object *records = js_array();
	js_foreach (item, items)
		js_append(records, sandbox_record(item));
	call->result = js_object(JS_OWN("sandboxes", records), JS_OPTIONAL(JS_STR("next", next)));
	return 0;
}

int
sandbox_doctor(struct epp_call *call, struct abx_error *err)
{
	return cloud_doctor(&server.api, sandbox_list, call, err);
}

/* A sandbox that is between two states answers 409. */
int
sandbox_discard(const char *id, struct abx_error *err)
{
	struct cloud_poll poll = { "the sandbox to allow its deletion", .limit_ms = server.ready_ms };
	auto_reply struct cloud_reply reply = { 0 };
	const struct cloud_request request = { "DELETE", "/sandboxes/{}", .silence_ms = SERVER_SLOW_MS,
		.reply = &reply };
	struct abx_error late;

	memo_forget(id);
	while (server_tell(id, request, err) < 0 && err->code != ABX_NO_SANDBOX)
		if (reply.status != 409 || cloud_poll_pause(&poll, &late) < 0)
			return -1;
	return 0;
}

int
sandbox_kill(struct epp_call *call, struct abx_error *err)
{
	const char *id;

	return params_id(call, &id, err) < 0 ? -1 : sandbox_discard(id, err);
}

/* Our own clock is the finer one, as far as the server's agrees with it. */
static int64_t
server_time_ms(const struct cloud_reply *reply)
{
	int64_t ours = wall_ms(), theirs = (int64_t)curl_getdate(cloud_header(reply, "Date") ?: "", NULL) * 1000;

	return theirs < 0 || (ours >= theirs && ours <= theirs + DATE_LAG_MS) ? ours : theirs + DATE_LAG_MS;
}

int
sandbox_expire_in(const char *id, int64_t seconds, struct epp_call *call, struct abx_error *err)
{
	auto_reply struct cloud_reply reply = { 0 };

	if (server_tell(id, (struct cloud_request){ "GET", "/sandboxes/{}", .call = call, .reply = &reply }, err) < 0)
		return -1;

	auto_json json_object *body =
	    js_object(JS_STR("expiresAt", iso_time_format(server_time_ms(&reply) + seconds * 1000).text));
	return server_tell(id,
	    (struct cloud_request){
		"POST", "/sandboxes/{}/renew-expiration", .json = body, .call = call, .repeat = CLOUD_SAFE },
	    err);
}

int
sandbox_set_timeout(struct epp_call *call, struct abx_error *err)
{
	const char *id;
	int64_t timeout;

	if (params_id(call, &id, err) < 0 || params_timeout(call, &timeout, err) < 0)
		return -1;
	return sandbox_expire_in(id, timeout, call, err);
}

/* A conflict may only mean that someone else, or an attempt whose answer was lost, has begun the same change. */
static int
change_state(
    const char *id, const char *path, const char *from, const char *to, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *before = server_settle(id, NULL, call, err), *after = NULL;
	auto_reply struct cloud_reply reply = { 0 };
	const struct cloud_request request = { "POST", path, .call = call, .repeat = CLOUD_SAFE,
		.silence_ms = SERVER_SLOW_MS, .reply = &reply };
	struct abx_error refusal;

	if (before == NULL || streq(server_state(before), to))
		return before != NULL ? 0 : -1;

	bool accepted = server_tell(id, request, &refusal) == 0;
	if (accepted || (reply.status == 409 && streq(server_state(before), from)))
		after = server_settle(id, from, call, err);
	memo_forget(id);
	if (streq(server_state(after), to))
		return 0;
	if (!accepted)
		*err = refusal;
	else if (after != NULL)
		error_set(err, ABX_PROVIDER, "the sandbox became %s: %s", server_state(after), server_reason(after));
	return -1;
}

int
sandbox_pause(struct epp_call *call, struct abx_error *err)
{
	const char *id;

	if (params_id(call, &id, err) < 0)
		return -1;
	return change_state(id, "/sandboxes/{}/pause", "Running", "Paused", call, err);
}

/* On Kubernetes a resumed sandbox is a new Pod, whose execd has yet to start. */
int
sandbox_resume(struct epp_call *call, struct abx_error *err)
{
	const char *id;

	if (params_id(call, &id, err) < 0 ||
	    change_state(id, "/sandboxes/{}/resume", "Paused", "Running", call, err) < 0)
		return -1;
	return execd_await(id, call, err);
}

int
sandbox_port_url(struct epp_call *call, struct abx_error *err)
{
	const char *id;
	int64_t port;

	if (params_id(call, &id, err) < 0 || params_port(call, &port, err) < 0)
		return -1;
	return (call->result = server_endpoint(id, port, call, err)) != NULL ? 0 : -1;
}
