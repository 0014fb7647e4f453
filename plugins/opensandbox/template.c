#include "plugins/opensandbox/template.h"

#include "plugins/cloud/image.h"

static const char *repository;

void
template_configure(json_object *config)
{
	repository = xstrdup(js_as_string(js_get(config, "image_repository")));
}

int
template_build(struct epp_call *call, struct abx_error *err)
{
	auto_free char *image = cloud_image_publish(repository, call, err);

	if (image == NULL)
		return -1;
	call->result = js_object(JS_STR("ref", image));
	return 0;
}

/* Only a create can tell whether the registry still has an image. */
int
template_list(struct epp_call *call, struct abx_error *)
{
	json_object *templates = js_array();

	js_foreach (ref, js_get(call->params, "refs"))
		js_append(templates, js_object(JS_REF("ref", ref)));
	call->result = js_object(JS_OWN("templates", templates));
	return 0;
}

int
template_delete(struct epp_call *call, struct abx_error *err)
{
	const char *ref;

	if (js_read(call->params, err, JS_FIELD("ref", &ref, .required = true)) < 0)
		return -1;
	return strstr(ref, ":abx-") != NULL ? 0
					    : error_set(err, ABX_NO_TEMPLATE, "abx has built no template %.200s", ref);
}
