#include "plugins/hetzner/api.h"

#include "plugins/cloud/owner.h"
#include "plugins/cloud/pages.h"

#define LABEL_OWNER "abx-owner"
#define LABEL_MAX 63
#define DELETE_LIMIT_MS 120000

/* Each poll spends one of the project's 3,600 requests an hour. */
#define POLL_PAUSES .first_ms = 100, .longest_ms = 3000

struct cloud api;
static char *owner;

static void
explain(const struct cloud *, int, json_object *body, struct abx_error *err)
{
	static const struct {
		const char *name;
		enum abx_code code;
		const char *suggestion;
	} known[] = {
		{ "unauthorized", ABX_BAD_KEY, "Set HCLOUD_TOKEN to an API token of the project." },
		{ "token_readonly", ABX_AUTHENTICATION, "Use an API token that may read and write." },
		{ "resource_limit_exceeded", ABX_QUOTA, "Delete some servers, or ask Hetzner to raise the limit." },
		{ "resource_unavailable", ABX_NO_REGION, "Try another \"location\" or \"server_type\"." },
		{ "placement_error", ABX_NO_REGION, "Try another \"location\" or \"server_type\"." },
		{ "conflict", ABX_CONFLICT, "Try again." },
		{ "locked", ABX_CONFLICT, "Try again." },
		{ "resource_in_use", ABX_CONFLICT, "Try again." },
	};

	for (size_t i = 0; i < countof(known); i++) {
		if (streq(known[i].name, cloud_text(body, "error.code"))) {
			err->code = known[i].code;
			error_suggest(err, "%s", known[i].suggestion);
		}
	}
}

static bool
is_plain_label(const char *text)
{
	size_t len = strlen(text);

	return len <= LABEL_MAX && strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-") == len && text[0] != '-' &&
	    text[len - 1] != '-';
}

int
api_configure(json_object *config, const char *data_dir, struct abx_error *err)
{
	static struct cloud_pair headers[2];
	const char *token, *endpoint, *named = NULL;

	if (js_read(config, err, JS_FIELD("token", &token, .required = true),
		JS_FIELD("endpoint", &endpoint, .required = true), JS_FIELD("owner", &named)) < 0)
		return error_recode(err, ABX_CONFIG, "bad option");
	if (is_set(named) && !is_plain_label(named))
		return error_set(err, ABX_CONFIG,
		    "the option \"owner\" takes up to %d lower-case letters, digits and inner hyphens", LABEL_MAX);
	if (cloud_check_url("endpoint", endpoint, err) < 0 ||
	    (owner = is_set(named) ? xstrdup(named) : cloud_owner(data_dir, err)) == NULL)
		return -1;
	headers[0] = CLOUD_SECRET("Authorization", xformat("Bearer %s", token));
	api = (struct cloud){ "the Hetzner API", xstrdup(endpoint), headers, .explain = explain };
	return 0;
}

json_object *
api_labels(const char *key, const char *value)
{
	return js_object(JS_STR(LABEL_OWNER, owner), JS_STR(key, value));
}

json_object *
api_list(const char *kind, const char *name, const char *selector, struct epp_call *call, struct abx_error *err)
{
	auto_free char *owned = xformat(LABEL_OWNER "=%s%s%s", owner, selector != NULL ? "," : "", selector ?: "");

	return cloud_all_pages(&api,
	    &(struct cloud_request){ "GET", "/{}", CLOUD_ARGS(kind),
		CLOUD_PAIRS(
		    CLOUD_PAIR("label_selector", owned), CLOUD_PAIR("name", name), CLOUD_PAIR("per_page", "50")),
		.call = call },
	    &(struct cloud_paging){ "page", kind, .next_member = "meta.pagination.next_page" }, err);
}

static int
await_action(json_object *started, int64_t limit_ms, struct epp_call *call, struct abx_error *err)
{
	auto_free char *what = xformat("Hetzner's action %s", cloud_text(started, "command"));
	struct cloud_poll poll = { what, limit_ms, POLL_PAUSES, .call = call };
	struct cloud_request request = { "GET", "/actions/{}", CLOUD_ARGS(cloud_text(started, "id")), .call = call };
	auto_json json_object *action = js_object(JS_REF("action", started));

	while (streq(cloud_text(action, "action.status"), "running")) {
		js_release(&action);
		if (cloud_poll_pause(&poll, err) < 0 || (action = cloud_json(&api, &request, err)) == NULL)
			return -1;
	}
	if (streq(cloud_text(action, "action.status"), "success"))
		return 0;
	error_set(err, ABX_PROVIDER, "%s failed: %.600s", what, cloud_text(action, "action.error.message"));
	explain(&api, 0, js_get(action, "action"), err);
	return -1;
}

json_object *
api_change(const struct cloud_request *request, int64_t limit_ms, struct abx_error *err)
{
	struct cloud_poll poll = { "", limit_ms, POLL_PAUSES, .call = request->call };
	auto_json json_object *answer = NULL;
	struct abx_error gave_up;

	/* Such a refusal has changed nothing, so even a create may be sent again. */
	while ((answer = cloud_json(&api, request, err)) == NULL)
		if (err->code != ABX_CONFLICT || cloud_poll_pause(&poll, &gave_up) < 0)
			return NULL;
	if (js_get(answer, "action") != NULL &&
	    await_action(js_get(answer, "action"), limit_ms, request->call, err) < 0)
		return NULL;
	js_foreach (action, js_get(answer, "next_actions"))
		if (await_action(action, limit_ms, request->call, err) < 0)
			return NULL;
	return take(&answer);
}

int
api_delete(const char *kind, json_object *item, struct abx_error *err)
{
	auto_json json_object *answer =
	    api_change(&(struct cloud_request){ "DELETE", "/{}/{}", .args = CLOUD_ARGS(kind, cloud_text(item, "id")) },
		DELETE_LIMIT_MS, err);

	if (answer != NULL || err->code == ABX_NO_RESOURCE)
		return 0;
	return error_wrap(err, "cannot delete %s/%s", kind, cloud_text(item, "id"));
}
