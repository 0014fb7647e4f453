/* E2B itself, whose dialect the others imitate. */
#include "plugins/cloud/params.h"
#include "plugins/e2b/template.h"
#include "plugins/envd/roster.h"
#include "plugins/envd/snapshots.h"

static int
configure(json_object *config, const char *data_dir, struct abx_error *err)
{
	const char *key, *domain, *base_url = NULL, *sandbox_url = NULL;

	if (js_read(config, err, JS_FIELD("api_key", &key, .required = true),
		JS_FIELD("domain", &domain, .required = true), JS_FIELD("base_url", &base_url),
		JS_FIELD("sandbox_url", &sandbox_url)) < 0 ||
	    control_check_host("domain", domain, err) < 0 ||
	    (sandbox_url != NULL && cloud_check_url("sandbox_url", sandbox_url, err) < 0))
		return -1;

	auto_free char *default_url = xformat("https://api.%s", domain);
	control = (struct control_dialect){ .port_url = xstrdup(sandbox_url ?: "https://{port}-{id}.{domain}"),
		.domain = xstrdup(domain),
		.tags_templates = true,
		.takes_sizes = true,
		.snapshots_memory = true };
	template_set_folder(data_dir);
	return control_set_api("E2B", base_url ?: default_url, "X-API-Key", key, err);
}

static int
adopt_copy(json_object *outcome, struct epp_call *call, struct abx_error *err)
{
	json_object *made = js_get(outcome, "sandbox"), *refusal = js_get(outcome, "error");

	if (made == NULL)
		return error_set(err, js_as_number(js_get(refusal, "code")) == 429 ? ABX_QUOTA : ABX_CREATION,
		    "E2B could not start a copy: %s", js_as_text(js_get(refusal, "message")));

	/* Only its full description has the metadata that it inherits. */
	auto_json json_object *detail =
	    roster_note(made, err) < 0 ? NULL : roster_fetch(js_as_string(js_get(made, "sandboxID")), NULL, err);
	json_object *record = detail != NULL ? creation_adopt(detail, call->params, err) : NULL;
	if (record != NULL)
		js_append(js_get(call->result, "sandboxes"), record);
	return record != NULL ? 0 : -1;
}

static int
check_same_metadata(const char *id, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *original = roster_fetch(id, call, err);

	if (original == NULL)
		return -1;
	js_foreach_member (label, js_get(call->params, "metadata")) {
		if (!streq(js_as_text(label.value), js_as_text(js_get(js_get(original, "metadata"), label.key)))) {
			error_set(err, ABX_UNSUPPORTED, "on E2B a copy has the \"metadata\" of its original");
			return error_suggest(err, "For other metadata, take a checkpoint and create from that.");
		}
	}
	return 0;
}

/* E2B starts each copy by itself, but a fork is all or none. */
static int
fork_sandbox(struct epp_call *call, struct abx_error *err)
{
	struct abx_error ignored;
	const char *id;
	int status = 0;

	if (params_id(call, &id, err) < 0 || check_same_metadata(id, call, err) < 0)
		return -1;

	auto_json json_object *body = js_object(
	    JS_REF("count", js_get(call->params, "count")), JS_REF("timeout", js_get(call->params, "timeout")));
	auto_json json_object *outcomes = control_ask(id,
	    (struct cloud_request){ "POST", "/sandboxes/{}/fork", .json = body, .silence_ms = SNAPSHOTS_LIMIT_MS },
	    err);
	if (outcomes == NULL)
		return -1;
	call->result = js_object(JS_OWN("sandboxes", js_array()));
	js_foreach (outcome, outcomes)
		status = status < 0 ? -1 : adopt_copy(outcome, call, err);
	js_foreach (outcome, status < 0 ? outcomes : NULL)
		if (js_get(outcome, "sandbox") != NULL)
			control_discard(js_as_text(js_get(js_get(outcome, "sandbox"), "sandboxID")), &ignored);
	return status;
}

int
main(void)
{
	static const struct epp_method methods[] = {
		CONTROL_METHODS,
		CONTROL_PAUSE_METHODS,
		ENVD_CODE_METHODS(route_serve),
		SNAPSHOT_METHODS,
		{ "sandbox.fork", .run = fork_sandbox },
		{ "template.list", .run = template_list },
		{ "template.build", .run = template_build },
		{ "template.delete", .run = snapshots_delete },
		{ 0 },
	};

	epp_serve(&(struct epp_provider){ "e2b", PACKAGE_VERSION, configure, methods });
}
