#include "plugins/docker/snapshot.h"

#include "plugins/docker/image.h"
#include "plugins/docker/network.h"
#include "plugins/docker/sandbox.h"
#include "plugins/docker/volume.h"

#define HTTP_CONFLICT 409
#define DELETED IMAGE_OWN_PREFIX "deleted" /* the repository of those that wait for a container to end */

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

/* A commit leaves volumes out, and the daemon cannot be told to ignore an image's. */
static int
check_no_volume(json_object *container, struct abx_error *err)
{
	js_foreach (mount, js_get(container, "Mounts")) {
		const char *folder = js_as_text(js_get(mount, "Destination"));

		if (streq(js_as_text(js_get(mount, "Type")), "volume") && !streq(folder, VOLUME_FOLDER)) {
			error_set(err, ABX_UNSUPPORTED,
			    "the sandbox's image has VOLUME %.200s, whose files the daemon cannot save", folder);
			return error_suggest(err,
			    "Use an image without it: a Dockerfile of `FROM scratch` and `COPY --from=IMAGE / /` makes "
			    "one, to which you add the image's ENV, USER and WORKDIR.");
		}
	}
	return 0;
}

int
snapshot_commit(struct epp_call *call, struct abx_error *err)
{
	const char *tag;
	auto_json json_object *container = js_read(call->params, err, JS_FIELD("tag", &tag, .required = true)) < 0
	    ? NULL
	    : sandbox_find_called(call, err);

	if (container == NULL || check_no_volume(container, err) < 0)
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

/* Any image is a template, but is listed only to whoever asks for it. */
static int
add_asked_images(struct epp_call *call, json_object *items, struct abx_error *err)
{
	js_foreach (ref, js_get(call->params, "refs")) {
		if (has_prefix(js_as_text(ref), IMAGE_OWN_PREFIX))
			continue;

		auto_json json_object *image = image_inspect(image_of_template(js_as_text(ref)), call, err);
		if (image == NULL && err->code != ABX_NO_TEMPLATE)
			return -1;
		if (image != NULL)
			js_append(items,
			    js_object(JS_REF("ref", ref), JS_REF("size", js_get(image, "Size")),
				JS_REF("created_at", js_get(image, "Created")),
				JS_REF("fingerprint", js_get(image, "Id"))));
	}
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
	if (images == NULL)
		return -1;
	return kind == &templates ? add_asked_images(call, items, err) : 0;
}

/* Returns 1 if a container needs it.  Never by force: Podman would remove that container. */
static int
remove_image(const char *name, struct abx_error *err)
{
	auto_reply struct cloud_reply reply = { 0 };

	if (daemon_send((struct cloud_request){ "DELETE", "/images/{}", CLOUD_ARGS(name), .not_found = ABX_NO_TEMPLATE,
			    .reply = &reply },
		err) == 0)
		return 0;
	return reply.status == HTTP_CONFLICT ? 1 : -1;
}

static bool
is_used(json_object *image, json_object *containers)
{
	js_foreach (container, containers)
		if (streq(js_as_text(js_get(image, "Id")), js_as_text(js_get(container, "ImageID"))))
			return true;
	return false;
}

int
snapshot_collect(bool dry_run, json_object *names, struct abx_error *err)
{
	auto_json json_object *filters = js_object(JS_OWN("reference", js_strings(JS_CHOICES(DELETED))),
	    JS_OWN("label", js_strings(JS_CHOICES(state_owner_label()))));
	auto_json json_object *images =
	    daemon_json((struct cloud_request){ "GET", "/images/json",
			    .query = CLOUD_PAIRS(CLOUD_PAIR("filters", js_print(filters, NULL))) },
		err);

	if (js_count(images) == 0)
		return images != NULL ? 0 : -1;

	auto_json json_object *containers = daemon_list("/containers/json", state_owner_label(), NULL, err);
	if (containers == NULL)
		return -1;
	js_foreach (image, images) {
		js_foreach (name, js_get(image, "RepoTags")) {
			if (!has_prefix(js_as_text(name), DELETED ":") || is_used(image, containers))
				continue;

			int outcome = dry_run ? 0 : remove_image(js_as_text(name), err);
			if (outcome < 0 && err->code != ABX_NO_TEMPLATE)
				return -1;
			if (outcome == 0)
				js_append(names, js_ref(name));
		}
	}
	return 0;
}

void
snapshot_tidy(void)
{
	auto_json json_object *names = js_array();
	struct abx_error prune_will_tell;

	snapshot_collect(false, names, &prune_will_tell);
}

int
snapshot_delete(struct epp_call *call, struct abx_error *err)
{
	const char *ref;
	auto_json json_object *image = js_read(call->params, err, JS_FIELD("ref", &ref, .required = true)) < 0
	    ? NULL
	    : inspect(kind_of(call), ref, call, err);

	int outcome = image != NULL ? remove_image(ref, err) : -1;

	if (outcome <= 0)
		return outcome;

	/* Under another name, it can lose this one.  The container may have ended in between. */
	if (daemon_send(
		(struct cloud_request){ "POST", "/images/{}/tag", CLOUD_ARGS(ref),
		    .query = CLOUD_PAIRS(CLOUD_PAIR("repo", DELETED), CLOUD_PAIR("tag", strchr(ref, ':') + 1)) },
		err) < 0 ||
	    (outcome = remove_image(ref, err)) < 0)
		return -1;
	call->result = js_object(JS_BOOL("in_use", outcome > 0));
	snapshot_tidy();
	return 0;
}
