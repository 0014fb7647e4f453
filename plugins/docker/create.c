#include "plugins/docker/create.h"

#include <stdatomic.h>

#include "plugins/docker/image.h"
#include "plugins/docker/network.h"
#include "plugins/docker/sandbox.h"
#include "plugins/docker/snapshot.h"
#include "plugins/docker/volume.h"
#include "plugins/guest/tether.h"

#define DEFAULT_MAX_PROCESSES 1024
#define MEMORY_MIN_MB 16
#define METADATA_MAX (64 * KIB)
#define NANO 1000000000

static int64_t max_processes = DEFAULT_MAX_PROCESSES;

/* A create request, and what it has come to so far. */
struct order {
	struct epp_call *call;
	const char *template, *checkpoint;
	int64_t timeout, cpu, memory;
	json_object *envs, *metadata;
	json_object *image, *labels; /* owned */
	char id[STATE_ID_LENGTH + 1];
};

int
create_configure(json_object *config, struct abx_error *err)
{
	if (js_read_text(config, err, JS_FIELD("max_processes", &max_processes, .min = 32, .max = 4194304)) < 0)
		return error_recode(err, ABX_CONFIG, "bad option");
	return 0;
}

static int
read_order(struct order *order, struct abx_error *err)
{
	const char *gpu = NULL;
	int64_t disk = 0;

	if (js_read(order->call->params, err, JS_FIELD("template", &order->template),
		JS_FIELD("checkpoint", &order->checkpoint),
		JS_FIELD("timeout", &order->timeout, .min = 1, .max = EPP_LIFETIME_MAX_S),
		JS_FIELD("metadata", &order->metadata, .shape = JS_STRING_MAP),
		JS_FIELD("envs", &order->envs, .shape = JS_ENVIRONMENT),
		JS_FIELD("cpu", &order->cpu, .min = 1, .max = 8192),
		JS_FIELD("memory", &order->memory, .min = MEMORY_MIN_MB, .max = INT32_MAX), JS_FIELD("disk", &disk),
		JS_FIELD("gpu", &gpu)) < 0)
		return -1;
	if (disk != 0 || is_set(gpu)) {
		error_set(err, ABX_UNSUPPORTED, "the provider docker cannot honour \"%s\"", disk != 0 ? "disk" : "gpu");
		return error_suggest(err, "Leave it out, or use a provider that can.");
	}
	if (strlen(js_print(order->metadata, NULL)) > METADATA_MAX)
		return error_set(err, ABX_BAD_VALUE, "\"metadata\" is over the limit of %zu KiB", METADATA_MAX / KIB);
	return 0;
}

static int
find_image(struct order *order, struct abx_error *err)
{
	const char *name = is_set(order->checkpoint) ? order->checkpoint : image_of_template(order->template);
	auto_free char *what = xformat("the image %.200s", name);

	order->image = is_set(order->checkpoint) ? snapshot_inspect_checkpoint(name, order->call, err)
						 : image_inspect_or_pull(name, order->call, err);
	if (order->image == NULL)
		return -1;
	if (!streq(js_as_text(js_get(order->image, "Os")), "linux"))
		return error_set(err, ABX_UNSUPPORTED, "%s is not for Linux", what);
	return volume_check_architecture(js_as_text(js_get(order->image, "Architecture")), what, err);
}

static json_object *
image_setting(const struct order *order, const char *name)
{
	return js_get(js_get(order->image, "Config"), name);
}

/* A checkpoint's limits hold unless the request has its own. */
static int
inherit_limits(struct order *order, struct abx_error *err)
{
	auto_json json_object *record =
	    is_set(order->checkpoint) ? sandbox_record(image_setting(order, "Labels")) : NULL;
	int64_t cpu = 0, memory = 0;

	if (js_read(record, err, JS_FIELD("cpu", &cpu), JS_FIELD("memory", &memory)) < 0)
		return -1;
	order->cpu = order->cpu ?: cpu;
	order->memory = order->memory ?: memory;
	return 0;
}

/* A checkpoint's own user is its container's, which was root. */
static const char *
image_user(const struct order *order)
{
	json_object *user = is_set(order->checkpoint) ? js_get(image_setting(order, "Labels"), LABEL_USER)
						      : image_setting(order, "User");

	return js_as_string(user) ?: "";
}

static json_object *
make_labels(const struct order *order)
{
	auto_json json_object *record = js_object(JS_STR("template", order->template),
	    JS_REF("metadata", order->metadata), JS_STR("created_at", iso_time_format(wall_ms()).text),
	    JS_OWN("cpu", order->cpu > 0 ? js_int(order->cpu) : NULL),
	    JS_OWN("memory", order->memory > 0 ? js_int(order->memory) : NULL));

	return js_object(JS_STR(LABEL_OWNER, state_owner()), JS_STR(LABEL_ID, order->id),
	    JS_STR(LABEL_RECORD, js_print(record, NULL)), JS_STR(LABEL_USER, image_user(order)));
}

/* The daemon removes the container when the guest exits, so an expired sandbox leaves nothing even with abx gone. */
static json_object *
host_config(const struct order *order)
{
	int64_t bytes = order->memory * (int64_t)MIB;

	return js_object(JS_BOOL("AutoRemove", true), JS_BOOL("Init", false),
	    JS_OWN("Mounts", volume_mounts(VOLUME_FOLDER, true)), JS_STR("NetworkMode", network_mode()),
	    JS_INT("NanoCpus", order->cpu * NANO), JS_INT("Memory", bytes), JS_INT("MemorySwap", bytes),
	    JS_INT("PidsLimit", max_processes), JS_OWN("CapDrop", js_strings(JS_CHOICES("NET_RAW", "MKNOD"))),
	    JS_OWN("SecurityOpt", js_strings(JS_CHOICES("no-new-privileges"))),
	    JS_OWN("LogConfig", js_object(JS_STR("Type", "none"))));
}

static json_object *
container_config(const struct order *order)
{
	auto_free char *grace = xformat("%d", CREATE_GRACE_S);
	json_object *variables = js_array();

	js_foreach_member (variable, order->envs) {
		auto_free char *entry = xformat("%s=%s", variable.key, js_as_text(variable.value));

		js_append(variables, js_string(entry));
	}
	return js_object(JS_REF("Image", js_get(order->image, "Id")), JS_STR("Hostname", "sandbox"),
	    JS_STR("User", "0:0"), JS_OWN("Entrypoint", js_strings(JS_CHOICES(VOLUME_GUEST))),
	    JS_OWN("Cmd", js_strings(JS_CHOICES("main", grace))), JS_OWN("Env", variables),
	    JS_REF("Labels", order->labels), JS_STR("StopSignal", "SIGTERM"),
	    JS_OWN("Healthcheck", js_object(JS_OWN("Test", js_strings(JS_CHOICES("NONE"))))),
	    JS_OWN("HostConfig", host_config(order)));
}

/* A daemon that cannot enforce a limit drops it, with no more than a warning. */
static int
check_limits(const struct order *order, const char *name, struct abx_error *err)
{
	auto_json json_object *made = daemon_json(
	    (struct cloud_request){ "GET", "/containers/{}/json", CLOUD_ARGS(name), .call = order->call }, err);
	int64_t memory = 0, cpu = 0;

	if (made == NULL ||
	    js_read(js_get(made, "HostConfig"), err, JS_FIELD("Memory", &memory), JS_FIELD("NanoCpus", &cpu)) < 0)
		return -1;
	if ((order->memory == 0 || memory > 0) && (order->cpu == 0 || cpu > 0))
		return 0;
	error_set(err, ABX_UNSUPPORTED, "the Docker daemon cannot enforce \"%s\"",
	    order->cpu > 0 && cpu == 0 ? "cpu" : "memory");
	return error_suggest(
	    err, "Leave it out, or give the daemon that cgroup controller; `docker info` names what it lacks.");
}

static int
start_container(const struct order *order, const char *name, bool fills_volume, struct abx_error *err)
{
	auto_json json_object *config = container_config(order);

	/* Not cancellable: the container could come to be after its clean-up. */
	if (daemon_send(
		(struct cloud_request){ "POST", "/containers/create", .query = CLOUD_PAIRS(CLOUD_PAIR("name", name)),
		    .json = config, .not_found = ABX_NO_TEMPLATE },
		err) < 0 ||
	    ((order->cpu > 0 || order->memory > 0) && check_limits(order, name, err) < 0) ||
	    (fills_volume && volume_fill(name, js_as_text(js_get(order->image, "Id")), order->call, err) < 0))
		return -1;
	return daemon_send((struct cloud_request){ "POST", "/containers/{}/start", .args = CLOUD_ARGS(name) }, err);
}

/* Looking into the volume takes a mount, so it is done once, and again if someone has pruned the volume since. */
static int
start_with_guest(const struct order *order, const char *name, struct abx_error *err)
{
	static atomic_bool volume_was_full;
	struct abx_error first_error_tells;

	if (volume_was_full) {
		if (start_container(order, name, false, err) == 0)
			return 0;
		if (strstr(err->msg, VOLUME_GUEST) == NULL || sandbox_remove_container(name, &first_error_tells) < 0)
			return -1;
	}
	if (start_container(order, name, true, err) < 0)
		return -1;
	volume_was_full = true;
	return 0;
}

/* The guest inherits every other variable, but cannot tell the image's HOME from the one that the runtime adds. */
static const char *
chosen_home(const struct order *order)
{
	const char *home = js_as_string(js_get(order->envs, "HOME"));

	js_foreach (entry, image_setting(order, "Env"))
		if (home == NULL && has_prefix(js_as_text(entry), "HOME="))
			home = js_as_text(entry) + strlen("HOME=");
	return home;
}

/* Podman writes "/" into a checkpoint whose image had none. */
static const char *
chosen_folder(const struct order *order)
{
	const char *folder = js_as_string(image_setting(order, "WorkingDir"));

	return folder != NULL && !streq(folder, "/") ? folder : NULL;
}

static int
set_up_guest(const struct order *order, struct abx_error *err)
{
	auto_json json_object *lifetime = js_object(JS_INT("timeout", order->timeout));
	auto_json json_object *params = js_object(JS_STR("user", image_user(order)),
	    JS_STR("workdir", chosen_folder(order)), JS_BOOL("limits_memory", order->memory > 0),
	    JS_OWN("envs", js_object(JS_OPTIONAL(JS_STR("HOME", chosen_home(order))))));
	auto_json json_object *configured = tether_call(
	    (struct tether_target){ order->id, TETHER_MAIN }, "configure", params, order->call->cancel_fd, err);

	if (configured == NULL ||
	    sandbox_tell_guest(order->id, "sandbox.set_timeout", lifetime, order->call->cancel_fd, err) < 0)
		return error_recode(err, ABX_CREATION, "the new sandbox did not start");
	return 0;
}

static int
fulfil(struct order *order, struct abx_error *err)
{
	struct abx_error left_for_prune;

	if (read_order(order, err) < 0 || find_image(order, err) < 0 || inherit_limits(order, err) < 0)
		return -1;
	random_name(order->id, sizeof(order->id));
	order->labels = make_labels(order);

	auto_free char *name = xformat(SANDBOX_NAME_PREFIX "%s", order->id);
	if (start_with_guest(order, name, err) < 0 ||
	    network_fence(name, js_as_text(js_get(order->image, "Id")), err) < 0 || set_up_guest(order, err) < 0) {
		sandbox_remove_container(name, &left_for_prune);
		return -1;
	}
	order->call->result = sandbox_record(order->labels);
	return 0;
}

int
create_sandbox(struct epp_call *call, struct abx_error *err)
{
	struct order order = { call, .template = "base", .timeout = EPP_LIFETIME_DEFAULT_S };
	int status = fulfil(&order, err);

	js_release(&order.image);
	js_release(&order.labels);
	return status;
}
