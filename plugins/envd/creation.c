#include "plugins/envd/creation.h"

#include "plugins/envd/roster.h"

#define IMAGE_ADVICE "To use an image, make a template from a Dockerfile with `abx provider prepare`."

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
	for (size_t i = 0; i < countof(control_sizes); i++) {
		if (js_get(params, control_sizes[i].ours) != NULL && !control.takes_sizes) {
			error_set(err, ABX_UNSUPPORTED, "%s cannot set \"%s\": the template decides", control.api.name,
			    control_sizes[i].ours);
			return NULL;
		}
		js_set(body, JS_OPTIONAL(JS_REF(control_sizes[i].theirs, js_get(params, control_sizes[i].ours))));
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

	for (size_t i = 0; i < countof(control_sizes); i++) {
		json_object *wanted = js_get(params, control_sizes[i].ours);

		if (wanted == NULL)
			continue;
		if (detail == NULL && (detail = roster_fetch(id, NULL, err)) == NULL)
			return -1;

		json_object *granted = js_get(detail, control_sizes[i].theirs);
		if (js_as_number(granted) != js_as_number(wanted))
			return error_set(err, ABX_UNSUPPORTED, "%s cannot set \"%s\" to %s: the template has %s",
			    control.api.name, control_sizes[i].ours, js_as_text(wanted), js_as_text(granted));
		js_set(record, JS_REF(control_sizes[i].ours, granted));
	}
	return 0;
}

json_object *
creation_adopt(json_object *made, json_object *params, struct abx_error *err)
{
	int64_t now_ms = wall_ms(), timeout = EPP_LIFETIME_DEFAULT_S;

	if (roster_note(made, err) < 0 || js_read(params, err, JS_FIELD("timeout", &timeout)) < 0)
		return NULL;

	json_object *record = control_record(made);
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
creation_run(struct epp_call *call, struct abx_error *err)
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
		    control_check_address(err) == 0) {
			err->code = ABX_NO_TEMPLATE;
			error_suggest(err, "Check the template's name. " IMAGE_ADVICE);
		}
		return -1;
	}
	if ((call->result = creation_adopt(made, call->params, err)) != NULL &&
	    check_sizes(id, call->params, call->result, err) == 0 &&
	    (!files_envs || route_keep_envs(id, js_get(call->params, "envs"), err) == 0))
		return 0;
	if (is_set(id) && control_discard(id, &second) < 0)
		error_suggest(
		    err, "The sandbox %.100s could not be killed, and lives until its timeout: %s", id, second.msg);
	return -1;
}
