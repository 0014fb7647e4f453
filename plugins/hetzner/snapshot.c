#include "plugins/hetzner/snapshot.h"

#include "plugins/hetzner/api.h"
#include "plugins/hetzner/sandbox.h"
#include "plugins/hetzner/shell.h"

#define LABEL_TAG "abx-tag"
#define SNAPSHOT_LIMIT_MS 3000000 /* the engine waits an hour */
#define GIGABYTE 1e9L

json_object *
snapshot_find(const char *ref, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *images = api_list("images", NULL, LABEL_TAG, call, err);

	if (images == NULL)
		return NULL;
	js_foreach (image, images)
		if (streq(cloud_text(image, "labels." LABEL_TAG), ref))
			return js_ref(image);
	error_set(err, ABX_NO_TEMPLATE, "the project has no snapshot %.80s", ref);
	return NULL;
}

static int
delete_tagged(const char *tag, struct abx_error *err)
{
	auto_json json_object *image = snapshot_find(tag, NULL, err);

	return image != NULL ? api_delete("images", image, err) : -1;
}

void
snapshot_release(const char *id, const char *inner_ref)
{
	auto_json json_object *params = js_object(JS_STR("ref", inner_ref));
	struct abx_error goes_with_the_server;
	json_object *deleted = remote_call(id, "checkpoint.delete", NULL, params, -1, &goes_with_the_server);

	js_release(&deleted);
}

static int
copy_disk(json_object *server, const char *tag, const char *inner_ref, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *body = js_object(
	    JS_STR("type", "snapshot"), JS_STR("description", inner_ref), JS_OWN("labels", api_labels(LABEL_TAG, tag)));
	struct cloud_request request = { "POST", "/servers/{}/actions/create_image",
		CLOUD_ARGS(cloud_text(server, "id")), .json = body, .call = call };
	struct abx_error prune_will_find_it;

	/* Hetzner copies the disk of the running server, so what counts must be on it. */
	if (shell_run(sandbox_id_of(call), "sync", call->cancel_fd, err) < 0)
		return -1;

	auto_json json_object *made = api_change(&request, SNAPSHOT_LIMIT_MS, err);
	if (made == NULL)
		delete_tagged(tag, &prune_will_find_it);
	return made != NULL ? 0 : -1;
}

int
snapshot_create(struct epp_call *call, struct abx_error *err)
{
	const char *tag;

	if (js_read(call->params, err, JS_FIELD("tag", &tag, .required = true)) < 0)
		return -1;

	auto_json json_object *server = sandbox_server(call, err);
	auto_json json_object *inner = server != NULL ? sandbox_ask(call, err) : NULL;
	if (inner == NULL)
		return -1;

	int status = copy_disk(server, tag, cloud_text(inner, "ref"), call, err);
	snapshot_release(sandbox_id_of(call), cloud_text(inner, "ref"));
	call->result = js_object(JS_STR("ref", tag));
	return status;
}

int
snapshot_list(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *images = api_list("images", NULL, LABEL_TAG, call, err);
	json_object *checkpoints = js_array();

	call->result = js_object(JS_OWN("checkpoints", checkpoints));
	js_foreach (image, images) {
		long double size = js_as_number(js_get(image, "image_size")) * GIGABYTE;

		if (streq(cloud_text(image, "status"), "available"))
			js_append(checkpoints,
			    js_object(JS_STR("ref", cloud_text(image, "labels." LABEL_TAG)),
				JS_OPTIONAL(
				    JS_OWN("size", size > 0 && size < INT64_MAX ? js_int((int64_t)size) : NULL))));
	}
	return images != NULL ? 0 : -1;
}

int
snapshot_delete(struct epp_call *call, struct abx_error *err)
{
	const char *ref;

	return js_read(call->params, err, JS_FIELD("ref", &ref, .required = true)) < 0 ? -1 : delete_tagged(ref, err);
}
