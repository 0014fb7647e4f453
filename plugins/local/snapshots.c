#include "plugins/local/snapshots.h"

#include <poll.h>

#include "plugins/guest/relay.h"
#include "plugins/local/creator.h"
#include "plugins/local/sibling.h"
#include "plugins/local/spares.h"
#include "plugins/local/store.h"

static int
collect(json_object *found, struct abx_error *err)
{
	spares_drop_unnamed(creator_data_dir());
	return store_collect(creator_data_dir(), false, found, err);
}

void
snapshots_tidy(bool thorough)
{
	struct abx_error prune_will_tell;

	if (thorough || store_collection_pending(creator_data_dir()))
		collect(NULL, &prune_will_tell);
}

static int
check_not_base(const char *name, struct abx_error *err)
{
	if (!streq(name, "base"))
		return 0;
	error_set(err, ABX_BAD_VALUE, "the template base is built in");
	return error_suggest(err, "To start from something else by default, run `abx provider prepare --from NAME`.");
}

static int
import(struct epp_call *call, const char *name, struct abx_error *err)
{
	auto_layer struct layer layer = LAYER_NONE;
	struct link link = { .fd = -1, .cancel_fd = call->cancel_fd };

	if (store_begin(creator_data_dir(), &layer, err) < 0 || sibling_start_layer(&link, err) < 0)
		return -1;

	auto_free char *path = store_path(creator_data_dir(), layer.id);
	js_set(call->params, JS_STR("layer", path), JS_OWN("ids", creator_ids()));

	int status = relay_call(&link, call, err);
	sibling_finish(&link);
	if (status < 0)
		return -1;

	auto_json json_object *origin = take(&call->result);
	js_set(origin, JS_STR("template", name), JS_STR("image", layer.id));
	return store_publish(creator_data_dir(), STORE_TEMPLATES, name, &layer, origin, js_get(origin, "size"), err);
}

int
snapshots_import(struct epp_call *call, struct abx_error *err)
{
	const char *name;

	if (js_read(call->params, err, JS_FIELD("name", &name, .required = true)) < 0 ||
	    epp_name_check(name, err) < 0 || check_not_base(name, err) < 0)
		return -1;

	int status = import(call, name, err);
	snapshots_tidy(true);
	return status;
}

static int
copy_sandbox(struct epp_call *call, const char *tag, json_object *held, struct link *keeper, struct abx_error *err)
{
	json_object *origin = js_get(held, "origin");
	const char *image_id = js_as_string(js_get(origin, "image")), *delta_id = js_as_string(js_get(origin, "delta"));
	auto_layer struct layer layer = LAYER_NONE, image = LAYER_NONE;

	/* The image must not be collected before this layer's record says that it needs it. */
	if ((image_id != NULL && store_open_id(creator_data_dir(), image_id, &image, err) < 0) ||
	    store_begin(creator_data_dir(), &layer, err) < 0)
		return -1;

	auto_free char *path = store_path(creator_data_dir(), layer.id);
	auto_free char *delta = delta_id != NULL ? store_path(creator_data_dir(), delta_id) : NULL;
	auto_json json_object *copied = sibling_call_layer("copy",
	    js_object(JS_STR("layer", path), JS_REF("ids", js_get(origin, "ids")), JS_REF("root", js_get(held, "root")),
		JS_STR("delta", delta)),
	    call->cancel_fd, err);

	/* A keeper hangs up before it removes anything. */
	if (poll(&(struct pollfd){ .fd = keeper->fd, .events = POLLIN }, 1, 0) != 0)
		return error_set(err, ABX_NO_SANDBOX, "the sandbox ended while it was being saved");
	link_close(keeper);
	if (copied == NULL)
		return error_wrap(err, "cannot save the sandbox");
	return store_publish(creator_data_dir(), STORE_CHECKPOINTS, tag, &layer, origin, js_get(copied, "size"), err);
}

int
snapshots_checkpoint(struct epp_call *call, json_object *held, struct link *keeper, struct abx_error *err)
{
	const char *tag;

	if (js_read(call->params, err, JS_FIELD("tag", &tag, .required = true)) < 0 || epp_name_check(tag, err) < 0)
		return -1;
	if (copy_sandbox(call, tag, held, keeper, err) < 0) {
		snapshots_tidy(true);
		return -1;
	}
	call->result = js_object(JS_STR("ref", tag));
	return 0;
}

static const char *
shelf_of(const struct epp_call *call)
{
	return has_prefix(call->method, "template.") ? STORE_TEMPLATES : STORE_CHECKPOINTS;
}

int
snapshots_list(struct epp_call *call, struct abx_error *err)
{
	json_object *items = js_array();

	call->result = js_object(JS_OWN(shelf_of(call), items));
	if (streq(shelf_of(call), STORE_TEMPLATES))
		js_append(items, js_object(JS_STR("ref", "base")));
	return store_list(creator_data_dir(), shelf_of(call), items, err);
}

int
snapshots_delete(struct epp_call *call, struct abx_error *err)
{
	const char *ref;

	if (js_read(call->params, err, JS_FIELD("ref", &ref, .required = true)) < 0 || check_not_base(ref, err) < 0 ||
	    store_withdraw(creator_data_dir(), shelf_of(call), ref, err) < 0)
		return -1;
	snapshots_tidy(true);
	return 0;
}

int
snapshots_prune(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *found = js_array();
	bool dry_run = false;

	if (js_read(call->params, err, JS_FIELD("dry_run", &dry_run)) < 0 ||
	    (dry_run ? store_collect(creator_data_dir(), true, found, err) : collect(found, err)) < 0)
		return -1;

	json_object *items = js_array();
	call->result = js_object(JS_OWN("items", items));
	js_foreach (id, found)
		js_append(items,
		    js_object(JS_STR("kind", "layer"), JS_REF("id", id),
			JS_STR("reason", "no template, checkpoint or sandbox uses it")));
	return 0;
}
