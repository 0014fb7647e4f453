#include "plugins/docker/snapshot.h"

#include "plugins/docker/image.h"
#include "plugins/docker/network.h"
#include "plugins/docker/sandbox.h"

#define HTTP_CONFLICT 409

static const struct kind {
	const char *repository, *plural;
} checkpoints = { IMAGE_OWN_PREFIX "checkpoint", "checkpoints" },
  templates = { IMAGE_OWN_PREFIX "template", "templates" };

static const struct kind *
kind_of(const struct epp_call *call)
{
	return has_prefix(call->method, "checkpoint.") ? &checkpoints : &templates;
}

static bool
is_ref(const struct kind *kind, const char *name)
{
	return has_prefix(name, kind->repository) && name[strlen(kind->repository)] == ':';
}

static json_object *
inspect(const struct kind *kind, const char *ref, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *image = is_ref(kind, ref) ? image_inspect(ref, call, err) : js_object();

	if (image == NULL && err->code != ABX_NO_TEMPLATE)
		return NULL;
	if (state_owns(js_get(js_get(image, "Config"), "Labels")))
		return take(&image);
	error_set(err, ABX_NO_TEMPLATE, "%.200s is not among the %s that abx has on this daemon", ref, kind->plural);
	return NULL;
}

json_object *
snapshot_inspect_checkpoint(const char *ref, struct epp_call *call, struct abx_error *err)
{
	return inspect(&checkpoints, ref, call, err);
}

int
snapshot_commit(struct epp_call *call, struct abx_error *err)
{
	const char *tag;
	auto_json json_object *container = js_read(call->params, err, JS_FIELD("tag", &tag, .required = true)) < 0
	    ? NULL
	    : sandbox_find_called(call, err);

	if (container == NULL)
		return -1;

	/* The image takes the container's envs and labels, and in those its limits and its user. */
	auto_json json_object *unchanged = js_object();
	if (daemon_send(
		(struct cloud_request){ "POST", "/commit", .json = unchanged, .call = call, .silence_ms = CLOUD_FOREVER,
		    .query = CLOUD_PAIRS(CLOUD_PAIR("container", js_as_text(js_get(container, "Id"))),
			CLOUD_PAIR("repo", checkpoints.repository), CLOUD_PAIR("tag", tag), CLOUD_PAIR("pause", "1")),
		    .not_found = ABX_NO_SANDBOX },
		err) < 0)
		return -1;

	auto_free char *ref = xformat("%s:%s", checkpoints.repository, tag);
	call->result = js_object(JS_STR("ref", ref));
	return 0;
}

int
snapshot_build(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *labels = js_object(JS_STR(LABEL_OWNER, state_owner()));
	const char *tag, *dockerfile = "Dockerfile", *mode = network_mode_for_build(err);

	if (mode == NULL ||
	    js_read(call->params, err, JS_FIELD("tag", &tag, .required = true), JS_FIELD("dockerfile", &dockerfile)) <
		0)
		return -1;

	auto_free char *ref = xformat("%s:%s", templates.repository, tag);
	if (image_build(ref, dockerfile, labels, mode, call, err) < 0)
		return streq(mode, "none")
		    ? error_suggest(err, "If the build needs the network, add --opt network=unrestricted.")
		    : -1;
	call->result = js_object(JS_STR("ref", ref));
	return 0;
}

int
snapshot_list(struct epp_call *call, struct abx_error *err)
{
	const struct kind *kind = kind_of(call);
	auto_json json_object *images = daemon_list("/images/json", state_owner_label(), call, err);
	auto_json json_object *items = js_array();

	js_foreach (image, images) {
		struct iso_time created = iso_time_format((int64_t)js_as_number(js_get(image, "Created")) * 1000);

		js_foreach (name, js_get(image, "RepoTags"))
			if (is_ref(kind, js_as_text(name)))
				js_append(items,
				    js_object(JS_REF("ref", name), JS_REF("size", js_get(image, "Size")),
					JS_STR("created_at", created.text)));
	}
	call->result = js_object(JS_REF(kind->plural, items));
	return images != NULL ? 0 : -1;
}

int
snapshot_delete(struct epp_call *call, struct abx_error *err)
{
	auto_reply struct cloud_reply reply = { 0 };
	const char *ref;
	auto_json json_object *image = js_read(call->params, err, JS_FIELD("ref", &ref, .required = true)) < 0
	    ? NULL
	    : inspect(kind_of(call), ref, call, err);

	if (image == NULL)
		return -1;
	/* Never by force: Podman would remove the containers that use it. */
	if (daemon_send((struct cloud_request){ "DELETE", "/images/{}", CLOUD_ARGS(ref), .call = call,
			    .not_found = ABX_NO_TEMPLATE, .reply = &reply },
		err) == 0)
		return 0;
	if (reply.status != HTTP_CONFLICT)
		return -1;
	call->result = js_object(JS_BOOL("in_use", true));
	return 0;
}
