#include "plugins/docker/upkeep.h"

#include "plugins/docker/create.h"
#include "plugins/docker/errand.h"
#include "plugins/docker/image.h"
#include "plugins/docker/sandbox.h"
#include "plugins/docker/snapshot.h"
#include "plugins/docker/volume.h"

/* With a failure, its message and suggestion stand for the detail and the fix. */
static void
report(json_object *checks, const char *name, const char *status, const char *detail, const struct abx_error *failure)
{
	js_append(checks,
	    js_object(JS_STR("check", name), JS_STR("status", status),
		JS_STR("detail", failure != NULL ? failure->msg : detail),
		JS_OPTIONAL(JS_STR("fix", failure != NULL ? error_suggestion(failure) : NULL))));
}

static void
examine_base(json_object *checks, struct epp_call *call)
{
	const char *name = image_of_template("base");
	struct abx_error err;
	auto_json json_object *image = image_inspect(name, call, &err);
	auto_free char *detail =
	    xformat(image != NULL ? "%s is on the daemon" : "%s will be pulled on first use", name);

	report(checks, "base image", image != NULL ? "ok" : "info", detail, NULL);
}

int
upkeep_doctor(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *info = daemon_json((struct cloud_request){ "GET", "/info", .call = call }, err);
	auto_free char *version = xformat("version %s answers", js_as_text(js_get(info, "ServerVersion")));
	json_object *checks = js_array();

	call->result = js_object(JS_OWN("checks", checks));
	report(checks, "daemon", info != NULL ? "ok" : "fail", version, info != NULL ? NULL : err);
	if (info == NULL)
		return 0;

	bool fits =
	    volume_check_architecture(js_as_text(js_get(info, "Architecture")), "the daemon's machine", err) == 0;
	report(checks, "guest", fits ? "ok" : "fail", "it runs on the daemon's machine", fits ? NULL : err);

	bool limits = js_is_bool(js_get(info, "MemoryLimit"), true) && js_is_bool(js_get(info, "CpuCfsQuota"), true);
	report(checks, "cgroups", limits ? "ok" : "warn",
	    limits ? "\"cpu\" and \"memory\" can be enforced" : "the daemon cannot enforce both \"cpu\" and \"memory\"",
	    NULL);
	examine_base(checks, call);
	return 0;
}

static void
add_item(json_object *items, const char *kind, const char *id, const char *reason)
{
	js_append(items, js_object(JS_STR("kind", kind), JS_STR("id", id), JS_STR("reason", reason)));
}

/* A sandbox's container or an errand's, left by a create that broke off.  While one goes on, it is young. */
static bool
is_abandoned(json_object *container)
{
	int64_t age_s = wall_ms() / 1000 - (int64_t)js_as_number(js_get(container, "Created"));
	bool is_ours = sandbox_id_of(container) != NULL || js_has(js_get(container, "Labels"), LABEL_ERRAND);

	return is_ours && !sandbox_is_alive(container) && age_s > CREATE_GRACE_S;
}

static int
prune_containers(json_object *containers, bool dry_run, json_object *items, struct abx_error *err)
{
	js_foreach (container, containers) {
		const char *id = js_as_text(js_get(container, "Id"));

		if (!is_abandoned(container))
			continue;
		if (!dry_run && sandbox_remove_container(id, err) < 0)
			return -1;
		add_item(items, "container", sandbox_id_of(container) ?: id, "it is not running, and never will");
	}
	return 0;
}

/* The daemon's "dangling" are those that no container of any user mounts. */
static int
prune_volumes(struct epp_call *call, bool dry_run, json_object *items, struct abx_error *err)
{
	auto_json json_object *filters = js_object(JS_OWN("dangling", js_strings(JS_CHOICES("true"))));
	auto_json json_object *unused =
	    daemon_json((struct cloud_request){ "GET", "/volumes",
			    .query = CLOUD_PAIRS(CLOUD_PAIR("filters", js_print(filters, NULL))), .call = call },
		err);

	js_foreach (volume, js_get(unused, "Volumes")) {
		const char *name = js_as_text(js_get(volume, "Name"));

		if (!state_owns(js_get(volume, "Labels")) || !has_prefix(name, VOLUME_NAME_PREFIX) ||
		    streq(name, volume_name()))
			continue;
		if (!dry_run &&
		    daemon_send(
			(struct cloud_request){ "DELETE", "/volumes/{}", CLOUD_ARGS(name), .call = call }, err) < 0)
			return -1;
		add_item(items, "volume", name, "it holds another version of the guest, which no sandbox uses");
	}
	return unused != NULL ? 0 : -1;
}

static int
prune_images(bool dry_run, json_object *items, struct abx_error *err)
{
	auto_json json_object *names = js_array();
	int status = snapshot_collect(dry_run, names, err);

	js_foreach (name, names)
		add_item(items, "image", js_as_text(name), "it was deleted, and its last sandbox has ended");
	return status;
}

int
upkeep_prune(struct epp_call *call, struct abx_error *err)
{
	bool dry_run = false;
	auto_json json_object *containers = js_read(call->params, err, JS_FIELD("dry_run", &dry_run)) < 0
	    ? NULL
	    : daemon_list("/containers/json", state_owner_label(), call, err);
	json_object *items = js_array();

	call->result = js_object(JS_OWN("items", items));
	if (containers == NULL || prune_containers(containers, dry_run, items, err) < 0 ||
	    prune_images(dry_run, items, err) < 0)
		return -1;
	return prune_volumes(call, dry_run, items, err);
}
