/* The life of a sandbox. */
#include "cli/e2b/create.h"
#include "cli/e2b/records.h"
#include "cli/e2b/routes.h"
#include "cli/output.h"

#define CONNECT_TIMEOUT_S 300
#define REFRESH_S 15

static json_object *
fetch_info(struct call *call, struct abx_error *err)
{
	auto_json json_object *info = NULL;

	if (http_call(call->engine, &info, err, "GET", "") < 0)
		return NULL;
	if (records_state(info) != NULL)
		return take(&info);
	error_set(err, ABX_NO_SANDBOX, "the sandbox's status is %s", js_as_text(js_get(info, "status")));
	return NULL;
}

static bool
is_paused(json_object *info)
{
	return streq(records_state(info), "paused");
}

static int
set_timeout(struct call *call, int64_t timeout_s, struct abx_error *err)
{
	auto_json json_object *body = js_object(JS_INT("timeout", timeout_s));

	return http_call(call->engine, NULL, err, "POST", "/timeout", .body = body);
}

static int
extend(struct call *call, json_object *info, int64_t timeout_s, struct abx_error *err)
{
	int64_t end_ms;

	if (!iso_time_parse(js_as_text(js_get(info, "end_at")), &end_ms) || end_ms >= wall_ms() + timeout_s * 1000)
		return 0;
	return set_timeout(call, timeout_s, err);
}

static int
handle_info(struct call *call, struct abx_error *err)
{
	auto_json json_object *info = fetch_info(call, err);

	return info == NULL ? -1 : call_reply(call, 200, records_detail(info));
}

static int
handle_health(struct call *call, struct abx_error *err)
{
	auto_json json_object *info = fetch_info(call, err);

	if (info == NULL)
		return -1;
	if (!is_paused(info))
		return call_reply(call, 204, NULL);
	return call_reply(call, 502, js_object(JS_INT("code", 502), JS_STR("message", "The sandbox is paused")));
}

/* The engine does not tell whether there was anything to delete. */
static int
handle_kill(struct call *call, struct abx_error *err)
{
	bool gone = http_call(call->engine, NULL, err, "GET", "/running") < 0 && err->code == ABX_NO_SANDBOX;

	if (gone || http_call(call->engine, NULL, err, "DELETE", "") < 0)
		return -1;
	memo_forget(call->memo);
	return call_reply(call, 204, NULL);
}

static int
handle_timeout(struct call *call, struct abx_error *err)
{
	int64_t timeout_s;

	if (js_read(call->body, err, JS_FIELD("timeout", &timeout_s, .required = true)) < 0 ||
	    set_timeout(call, timeout_s ?: 1, err) < 0)
		return -1;
	return call_reply(call, 204, NULL);
}

static int
handle_refresh(struct call *call, struct abx_error *err)
{
	auto_json json_object *info = NULL;
	int64_t duration_s = REFRESH_S;

	if (js_read(call->body, err, JS_FIELD("duration", &duration_s, .max = EPP_LIFETIME_MAX_S)) < 0 ||
	    (info = fetch_info(call, err)) == NULL || extend(call, info, duration_s, err) < 0)
		return -1;
	return call_reply(call, 204, NULL);
}

static int
handle_pause(struct call *call, struct abx_error *err)
{
	auto_json json_object *info = NULL;
	bool memory = true;

	if (js_read(call->body, err, JS_FIELD("memory", &memory)) < 0 || (info = fetch_info(call, err)) == NULL)
		return -1;
	if (!memory)
		return call_unimplemented(err, "a pause that drops the memory");
	if (is_paused(info))
		return error_set(err, ABX_CONFLICT, "the sandbox is already paused");
	if (http_call(call->engine, NULL, err, "POST", "/pause") < 0)
		return -1;
	/* At E2B a pause stops the clock.  The nearest thing is the longest life that abx gives. */
	if (set_timeout(call, EPP_LIFETIME_MAX_S, err) < 0)
		output_notice("%s is paused, but keeps its timeout: %s", call->engine->reference, err->msg);
	return call_reply(call, 204, NULL);
}

static int
wake(struct call *call, bool may_run, struct abx_error *err)
{
	auto_json json_object *info = NULL;
	int64_t timeout_s = may_run ? CONNECT_TIMEOUT_S : REFRESH_S;

	if (js_read(call->body, err, JS_FIELD("timeout", &timeout_s, .min = 1, .max = EPP_LIFETIME_MAX_S)) < 0 ||
	    (info = fetch_info(call, err)) == NULL)
		return -1;
	if (!is_paused(info) && !may_run)
		return error_set(err, ABX_CONFLICT, "the sandbox is already running");
	if (is_paused(info) && http_call(call->engine, NULL, err, "POST", "/resume") < 0)
		return -1;
	/* The SDKs send a timeout unasked, so a provider without timeouts is no reason to fail. */
	if ((is_paused(info) ? set_timeout(call, timeout_s, err) : extend(call, info, timeout_s, err)) < 0 &&
	    err->code != ABX_UNSUPPORTED)
		return -1;
	return call_reply(call, is_paused(info) ? 201 : 200, records_handle(info));
}

static int
handle_connect(struct call *call, struct abx_error *err)
{
	if (js_get(call->body, "cpuCount") != NULL || js_get(call->body, "memoryMB") != NULL)
		return call_unimplemented(err, "resizing a sandbox");
	if (js_is_bool(js_get(call->body, "memory"), false))
		return call_unimplemented(err, "a resume that drops the memory");
	return wake(call, true, err);
}

static int
handle_resume(struct call *call, struct abx_error *err)
{
	return wake(call, false, err);
}

const struct call_route control_routes[] = {
	{ "POST", "/sandboxes", CALL_CONTROL, create_v1 },
	{ "POST", "/v2/sandboxes", CALL_CONTROL, create_v2 },
	{ "GET", "/sandboxes/metrics", CALL_CONTROL, NULL },
	{ "GET", "/sandboxes/:id", CALL_CONTROL, handle_info },
	{ "DELETE", "/sandboxes/:id", CALL_CONTROL, handle_kill },
	{ "POST", "/sandboxes/:id/timeout", CALL_CONTROL, handle_timeout },
	{ "POST", "/sandboxes/:id/refreshes", CALL_CONTROL, handle_refresh },
	{ "POST", "/sandboxes/:id/pause", CALL_CONTROL, handle_pause },
	{ "POST", "/sandboxes/:id/resume", CALL_CONTROL, handle_resume },
	{ "POST", "/sandboxes/:id/connect", CALL_CONTROL, handle_connect },
	{ "POST", "/v2/sandboxes/:id/connect", CALL_CONTROL, handle_connect },
	{ "GET", "/health", CALL_PLAIN, handle_health },
	{ 0 },
};
