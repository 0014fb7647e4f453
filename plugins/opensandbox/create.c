#include "plugins/opensandbox/create.h"

#include <inttypes.h>

#include "epp/text.h"
#include "plugins/opensandbox/execd.h"
#include "plugins/opensandbox/snapshot.h"

#define LIFETIME_MIN_S 60 /* of a create; a renewal can be shorter */
#define DEFAULT_MILLICORES 500
#define DEFAULT_MEMORY_MIB 512
#define BLANKS " \t\r\n"
#define IDLE_ENTRYPOINT "tail -f /dev/null"
#define JUPYTER_IMAGE "opensandbox/code-interpreter"
#define JUPYTER_ENTRYPOINT "/opt/code-interpreter/code-interpreter.sh"

/* As JSON text, because threads cannot share a tree. */
static char *configured;

/* The settings, of which one create's options may replace any. */
struct settings {
	const char *default_image, *image_aliases, *entrypoint, *username, *password, *network_policy, *platform;
	bool secure_access;
};

void
create_configure(json_object *config)
{
	configured = xstrdup(js_print(config, NULL));
}

static int
read_settings(json_object *source, struct settings *settings, struct abx_error *err)
{
	return js_read_text(source, err, JS_FIELD("default_image", &settings->default_image),
	    JS_FIELD("image_aliases", &settings->image_aliases), JS_FIELD("entrypoint", &settings->entrypoint),
	    JS_FIELD("registry_username", &settings->username), JS_FIELD("registry_password", &settings->password),
	    JS_FIELD("network_policy", &settings->network_policy),
	    JS_FIELD("platform", &settings->platform, .choices = JS_CHOICES("linux/amd64", "linux/arm64")),
	    JS_FIELD("secure_access", &settings->secure_access));
}

static char *
image_of(const char *template, const struct settings *settings)
{
	auto_free char *aliases = xstrdup(settings->image_aliases);
	char *pair, *rest = aliases, *after;

	if (!is_set(template) || streq(template, "base"))
		return xstrdup(settings->default_image);
	while ((pair = strsep(&rest, ",")) != NULL) {
		const char *name = strtok_r(pair, "= \t", &after), *image = strtok_r(NULL, "= \t", &after);

		if (image != NULL && streq(name, template))
			return xstrdup(image);
	}
	return xstrdup(template);
}

static bool
has_jupyter(const char *image)
{
	const char *name = strstr(image, JUPYTER_IMAGE);

	return name != NULL && (name == image || name[-1] == '/') && strchr(":@", name[strlen(JUPYTER_IMAGE)]) != NULL;
}

static int
add_image(json_object *body, const char *template, const struct settings *settings, struct sandbox_shape *shape,
    struct abx_error *err)
{
	auto_free char *image = image_of(template, settings);

	if (is_set(settings->username) != is_set(settings->password))
		return error_set(err, ABX_CONFIG, "registry_username and registry_password go together");

	json_object *auth = is_set(settings->username)
	    ? js_object(JS_STR("username", settings->username), JS_STR("password", settings->password))
	    : NULL;
	js_set(body, JS_OWN("image", js_object(JS_STR("uri", image), JS_OPTIONAL(JS_OWN("auth", auth)))));
	shape->runs_jupyter = has_jupyter(image);
	return 0;
}

static int
add_settings(json_object *body, const struct settings *settings, bool runs_jupyter, struct abx_error *err)
{
	bool is_idle = !is_set(settings->entrypoint) || streq(settings->entrypoint, IDLE_ENTRYPOINT);
	const char *line = !is_idle ? settings->entrypoint : runs_jupyter ? JUPYTER_ENTRYPOINT : IDLE_ENTRYPOINT;
	const char *policy = settings->network_policy;
	auto_buf struct buf word = { 0 };

	js_set(body, JS_OWN("entrypoint", js_array()));
	while (*(line += strspn(line, BLANKS)) != '\0') {
		if ((line = text_read_word(line, BLANKS, &word)) == NULL)
			return error_set(err, ABX_CONFIG, "entrypoint has an unclosed quote or ends in a backslash");
		js_append(js_get(body, "entrypoint"), js_string(buf_text(&word)));
	}
	if (is_set(policy)) {
		js_set(body, JS_OWN("networkPolicy", js_parse(policy, strlen(policy), err)));
		if (js_get(body, "networkPolicy") == NULL)
			return error_recode(err, ABX_CONFIG, "network_policy");
	}
	if (settings->platform != NULL)
		js_set(body,
		    JS_OWN("platform",
			js_object(JS_STR("os", "linux"), JS_STR("arch", strchr(settings->platform, '/') + 1))));
	if (settings->secure_access)
		js_set(body, JS_BOOL("secureAccess", true));
	return 0;
}

static int
add_limits(json_object *body, json_object *params, struct sandbox_shape shape, struct abx_error *err)
{
	const char *gpu = NULL;
	int64_t cores = 0, gpu_count;

	if (js_read(params, err, JS_FIELD("cpu", &cores, .min = 1, .max = INT32_MAX),
		JS_FIELD("memory", &shape.memory_mib, .min = 1), JS_FIELD("gpu", &gpu)) < 0)
		return -1;
	if (js_get(params, "disk") != NULL)
		return error_set(err, ABX_UNSUPPORTED, "OpenSandbox cannot limit \"disk\"");
	if (is_set(gpu) && (!text_to_int(gpu, &gpu_count) || gpu_count < 1))
		return error_set(err, ABX_UNSUPPORTED, "OpenSandbox takes a count as \"gpu\", and no type");
	shape.millicores = cores > 0 ? cores * 1000 : shape.millicores;

	auto_free char *cpu = xformat("%" PRId64 "m", shape.millicores);
	auto_free char *memory = xformat("%" PRId64 "Mi", shape.memory_mib), *note = sandbox_shape_text(shape);
	js_set(body,
	    JS_OWN("resourceLimits",
		js_object(JS_STR("cpu", cpu), JS_STR("memory", memory),
		    JS_OPTIONAL(JS_STR("gpu", is_set(gpu) ? gpu : NULL)))));
	js_set(js_get(body, "metadata"), JS_STR(SANDBOX_SHAPE_KEY, note));
	return 0;
}

static json_object *
describe_wish(json_object *params, int64_t timeout, struct abx_error *err)
{
	auto_json json_object *config = js_parse(configured, strlen(configured), err);
	struct sandbox_shape shape = { .millicores = DEFAULT_MILLICORES, .memory_mib = DEFAULT_MEMORY_MIB };
	json_object *metadata = NULL, *envs = NULL, *options = NULL;
	const char *template = NULL, *checkpoint = NULL;
	struct settings settings = { .default_image = "" };

	if (js_read(params, err, JS_FIELD("template", &template), JS_FIELD("checkpoint", &checkpoint),
		JS_FIELD("metadata", &metadata, .shape = JS_STRING_MAP),
		JS_FIELD("envs", &envs, .shape = JS_ENVIRONMENT),
		JS_FIELD("options", &options, .shape = JS_OBJECT)) < 0 ||
	    read_settings(config, &settings, err) < 0 || read_settings(options, &settings, err) < 0)
		return NULL;

	auto_json json_object *body = js_object(JS_INT("timeout", timeout < LIFETIME_MIN_S ? LIFETIME_MIN_S : timeout),
	    JS_OWN("metadata", js_copy(metadata)), JS_OWN("env", js_copy(envs)));
	if (checkpoint != NULL) {
		auto_free char *id = snapshot_id(checkpoint);

		js_set(body, JS_STR("snapshotId", id));
		snapshot_read_shape(checkpoint, &shape);
	} else if (add_image(body, template, &settings, &shape, err) < 0)
		return NULL;
	if (add_settings(body, &settings, shape.runs_jupyter, err) < 0 || add_limits(body, params, shape, err) < 0)
		return NULL;
	return take(&body);
}

static int
see_through(const char *id, int64_t timeout, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *sandbox = server_settle(id, NULL, call, err);

	if (sandbox == NULL)
		return -1;
	if (!streq(server_state(sandbox), "Running"))
		return error_set(
		    err, ABX_CREATION, "the new sandbox is %s: %s", server_state(sandbox), server_reason(sandbox));
	if (execd_await(id, call, err) < 0)
		return -1;
	if (timeout < LIFETIME_MIN_S) {
		if (sandbox_expire_in(id, timeout, call, err) < 0)
			return error_wrap(err, "cannot have a \"timeout\" under %d s", LIFETIME_MIN_S);
		js_set(sandbox, JS_STR("expiresAt", iso_time_format(wall_ms() + timeout * 1000).text));
	}
	call->result = sandbox_record(sandbox);
	return 0;
}

/* The request itself is not cancelled, or the id of a sandbox that must be deleted would be lost. */
int
create_sandbox(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *body = NULL, *made = NULL;
	int64_t timeout = EPP_LIFETIME_DEFAULT_S;
	struct abx_error second;
	const char *id;

	if (js_read(call->params, err, JS_FIELD("timeout", &timeout, .min = 1, .max = INT32_MAX)) < 0 ||
	    (body = describe_wish(call->params, timeout, err)) == NULL ||
	    (made = cloud_json(&server.api,
		 &(struct cloud_request){ "POST", "/sandboxes", .json = body, .silence_ms = SERVER_SLOW_MS }, err)) ==
		NULL)
		return -1;
	if (cloud_expect(&server.api, made, err, JS_FIELD("id", &id, .required = true)) < 0)
		return -1;
	if (see_through(id, timeout, call, err) == 0)
		return 0;
	if (sandbox_discard(id, &second) < 0)
		error_suggest(
		    err, "The sandbox %.100s could not be killed, and lives until its timeout: %s", id, second.msg);
	return -1;
}
