#include "plugins/vercel/api.h"

#include "epp/base64.h"
#include "plugins/cloud/absence.h"
#include "plugins/cloud/memo.h"
#include "plugins/cloud/notes.h"

struct cloud api;
const char *api_team, *api_project;

/* A wrong address, team or project answers 404 too, and must not pass for a sandbox that is gone. */
static void
explain(const struct cloud *, int status, json_object *body, struct abx_error *err)
{
	const char *code = cloud_text(body, "error.code"), *message = cloud_text(body, "error.message");
	bool names_sandbox = strcasestr(code, "sandbox") != NULL || strcasestr(message, "sandbox") != NULL;

	if (status == 401 || js_is_bool(cloud_member(body, "error.invalidToken"), true))
		err->code = ABX_BAD_KEY;
	else if (streq(code, "snapshot_not_found"))
		err->code = ABX_NO_TEMPLATE;
	else if (status == 404 && (!is_set(code) || (err->code == ABX_NO_SANDBOX && !names_sandbox)))
		err->code = ABX_PROVIDER;
}

static json_object *
read_claims(const char *token)
{
	const char *dot = strchr(token, '.');
	auto_buf struct buf text = { 0 };
	struct abx_error ignored;

	if (dot == NULL || !base64url_parse(&text, dot + 1, strcspn(dot + 1, ".")))
		return NULL;
	return js_parse(buf_text(&text), text.len, &ignored);
}

int
api_configure(json_object *config, const char *data_dir, struct abx_error *err)
{
	static struct cloud_pair headers[2];
	const char *token, *url, *team = NULL, *project = NULL;

	if (js_read(config, err, JS_FIELD("token", &token, .required = true), JS_FIELD("team_id", &team),
		JS_FIELD("project_id", &project), JS_FIELD("base_url", &url, .required = true)) < 0 ||
	    cloud_check_url("base_url", url, err) < 0)
		return -1;

	auto_json json_object *claims = read_claims(token);
	api_team = xstrdup(js_as_string(js_get(claims, "owner_id")) ?: team);
	api_project = xstrdup(js_as_string(js_get(claims, "project_id")) ?: project);
	if (!is_set(api_team) || !is_set(api_project)) {
		error_set(err, ABX_CONFIG, "an access token needs team_id and project_id");
		return error_suggest(err, "Set VERCEL_TEAM_ID and VERCEL_PROJECT_ID.");
	}
	if (js_has(claims, "exp") && js_as_number(js_get(claims, "exp")) * 1000 < wall_ms()) {
		error_set(err, ABX_TOKEN_EXPIRED, "Vercel's OIDC token has expired");
		return error_suggest(err, "Get a new one with `vercel env pull`.");
	}
	headers[0] = CLOUD_SECRET("Authorization", xformat("Bearer %s", token));
	api = (struct cloud){ "Vercel", xstrdup(url), headers, .explain = explain };
	notes_configure(data_dir);
	return 0;
}

const char *
api_status_of(json_object *sandbox)
{
	const char *status = cloud_text(sandbox, "status");

	if (streq(status, "running"))
		return "running";
	if (streq(status, "pending"))
		return "creating";
	if (streq(status, "stopping") || streq(status, "snapshotting"))
		return "stopping";
	if (streq(status, "stopped"))
		return js_is_bool(js_get(sandbox, "persistent"), true) ? "paused" : "stopped";
	return "error";
}

bool
api_has_status(json_object *box, const char *status)
{
	return streq(api_status_of(js_get(box, "sandbox")), status);
}

int64_t
api_deadline_ms(json_object *box)
{
	json_object *session = js_get(box, "session");

	return (int64_t)(js_as_number(js_get(session, "startedAt") ?: js_get(session, "createdAt")) +
	    js_as_number(js_get(session, "timeout")));
}

json_object *
api_fetch(const char *name, bool resumes, struct epp_call *call, struct abx_error *err)
{
	const struct cloud_request request = { "GET", "/v2/sandboxes/{}", CLOUD_ARGS(name),
		API_QUERY(CLOUD_PAIR("projectId", api_project), CLOUD_PAIR("resume", resumes ? "true" : "false")),
		.call = call, .silence_ms = resumes ? API_SLOW_MS : 0, .not_found = ABX_NO_SANDBOX };
	auto_json json_object *box = cloud_json(&api, &request, err);

	if (box == NULL ? err->code == ABX_NO_SANDBOX : api_has_status(box, "stopped")) {
		absence_gone(&api, name, err);
		return NULL;
	}
	if (box != NULL && !is_set(cloud_text(box, "session.id"))) {
		error_set(err, ABX_PROVIDER, "the answer of Vercel names no session");
		return NULL;
	}
	if (box != NULL)
		memo_set(name, JS_REF("session", cloud_member(box, "session.id")));
	return take(&box);
}

json_object *
api_settle(json_object *box, struct epp_call *call, struct abx_error *err)
{
	struct cloud_poll poll = { "the sandbox to settle", API_SLOW_MS, .longest_ms = 500, .call = call };

	while (box != NULL) {
		auto_json json_object *seen = take(&box);

		if (api_has_status(seen, "running") || api_has_status(seen, "paused"))
			return take(&seen);
		if (api_has_status(seen, "error"))
			error_set(
			    err, ABX_CREATION, "the sandbox's status is \"%s\"", cloud_text(seen, "sandbox.status"));
		else if (cloud_poll_pause(&poll, err) == 0)
			box = api_fetch(cloud_text(seen, "sandbox.name"), false, call, err);
	}
	return NULL;
}

int
api_update(const char *name, json_object *members, struct abx_error *err)
{
	auto_json json_object *body = members;

	return cloud_send(&api,
	    &(struct cloud_request){ "PATCH", "/v2/sandboxes/{}", CLOUD_ARGS(name),
		API_QUERY(CLOUD_PAIR("projectId", api_project)), .json = body, .repeat = CLOUD_SAFE,
		.not_found = ABX_NO_SANDBOX },
	    err);
}
