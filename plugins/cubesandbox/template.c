#include "plugins/cubesandbox/template.h"

#include "plugins/cloud/image.h"
#include "plugins/cloud/wait.h"
#include "plugins/envd/snapshots.h"

static struct {
	const char *repository, *username, *password, *layer_size;
} settings;

int
template_configure(json_object *config, struct abx_error *err)
{
	if (js_read(config, err, JS_FIELD("image_repository", &settings.repository),
		JS_FIELD("registry_username", &settings.username), JS_FIELD("registry_password", &settings.password),
		JS_FIELD("writable_layer_size", &settings.layer_size)) < 0)
		return -1;
	settings = (typeof(settings)){ xstrdup(settings.repository), xstrdup(settings.username),
		xstrdup(settings.password), xstrdup(settings.layer_size) };
	return 0;
}

int
template_list(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *listed =
	    cloud_json(&control.api, &(struct cloud_request){ "GET", "/templates", .call = call }, err);

	if (listed == NULL)
		return -1;

	json_object *templates = js_array();
	js_foreach (template, listed)
		if (strcasecmp(js_as_text(js_get(template, "status")), "ready") == 0)
			js_append(templates,
			    js_object(JS_REF("ref", js_get(template, "templateID")),
				JS_REF("created_at", js_get(template, "createdAt"))));
	call->result = js_object(JS_OWN("templates", templates));
	return 0;
}

static int
await_template(const char *const *ids, struct epp_call *call, struct abx_error *err)
{
	struct cloud_poll poll = { "the template", SNAPSHOTS_LIMIT_MS, .call = call };

	do {
		auto_json json_object *state = cloud_json(&control.api,
		    &(struct cloud_request){ "GET", "/templates/{}/builds/{}/status", ids, .call = call }, err);
		const char *status = js_as_text(js_get(state, "status"));

		if (state == NULL || strcasecmp(status, "ready") == 0)
			return state != NULL ? 0 : -1;
		if (strcasecmp(status, "error") == 0 || strcasecmp(status, "failed") == 0) {
			error_set(err, ABX_CREATION, "CubeSandbox made no template of the image: %s",
			    js_as_text(js_get(state, "message")));
			return error_suggest(
			    err, "The image must start envd on port %d, as cubesandbox-base does.", ENVD_PORT);
		}
	} while (cloud_poll_pause(&poll, err) == 0);
	return -1;
}

static int
register_image(const char *image, const char *tag, struct epp_call *call, struct abx_error *err)
{
	json_object *ports = js_array();
	const char *ids[] = { NULL, NULL, NULL };
	struct abx_error ignored;

	js_append(ports, js_int(ENVD_PORT));
	js_append(ports, js_int(ENVD_CODE_PORT));

	auto_json json_object *wish =
	    js_object(JS_STR("image", image), JS_STR("name", tag), JS_STR("writableLayerSize", settings.layer_size),
		JS_OWN("exposedPorts", ports), JS_INT("probePort", ENVD_PORT), JS_STR("probePath", "/health"),
		JS_OPTIONAL(JS_STR("registryUsername", settings.username)),
		JS_OPTIONAL(JS_STR("registryPassword", settings.password)));
	auto_json json_object *job =
	    cloud_json(&control.api, &(struct cloud_request){ "POST", "/templates", .json = wish }, err);
	if (job == NULL)
		return error_wrap(err, "cannot register %s", image);
	if (cloud_expect(&control.api, job, err, JS_FIELD("templateID", &ids[0], .required = true),
		JS_FIELD("jobID", &ids[1], .required = true)) < 0)
		return -1;
	if (await_template(ids, call, err) < 0) {
		cloud_send(&control.api, &(struct cloud_request){ "DELETE", "/templates/{}", .args = ids }, &ignored);
		return -1;
	}
	call->result = js_object(JS_STR("ref", ids[0]));
	return 0;
}

int
template_build(struct epp_call *call, struct abx_error *err)
{
	auto_free char *image = cloud_image_publish(settings.repository, call, err);

	return image != NULL ? register_image(image, strrchr(image, ':') + 1, call, err) : -1;
}
