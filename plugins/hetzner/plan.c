#include "plugins/hetzner/plan.h"

#include "plugins/guest/range.h"
#include "plugins/hetzner/api.h"
#include "plugins/hetzner/folder.h"
#include "plugins/hetzner/shell.h"
#include "plugins/hetzner/snapshot.h"
#include "plugins/ssh/openssh.h"

#define BOOT_TIMEOUT_MAX_S 600

struct plan_options plan_options;

/* Hetzner wants a length even for one address. */
static int
read_sources(const char *list, struct abx_error *err)
{
	auto_free char *copy = xstrdup(list);
	struct range range;

	for (char *rest = copy, *entry; (entry = strsep(&rest, ", \t")) != NULL;) {
		if (!is_set(entry))
			continue;
		if (range_parse(entry, &range, err) < 0)
			return error_recode(err, ABX_CONFIG, "\"%.80s\" in the option \"ssh_sources\"", entry);
		if (range.family != AF_INET || range.port != 0)
			return error_set(
			    err, ABX_CONFIG, "the option \"ssh_sources\" takes IPv4 ranges, without ports");
		strv_push(&plan_options.ssh_sources,
		    xformat("%s%s", range_format(&range).text, range.bits == 32 ? "/32" : ""));
	}
	return plan_options.ssh_sources.count > 0 ? 0
						  : error_set(err, ABX_CONFIG, "the option \"ssh_sources\" is empty");
}

int
plan_configure(json_object *config, struct abx_error *err)
{
	const char *type, *location, *image, *sources, *network = "none", *allow = NULL;
	auto_ranges struct ranges allowed = { 0 };

	if (js_read_text(config, err, JS_FIELD("server_type", &type, .required = true),
		JS_FIELD("location", &location, .required = true), JS_FIELD("image", &image, .required = true),
		JS_FIELD("ssh_sources", &sources, .required = true), JS_FIELD("network", &network),
		JS_FIELD("allow", &allow),
		JS_FIELD("boot_timeout", &plan_options.boot_timeout_s, .required = true, .min = 1,
		    .max = BOOT_TIMEOUT_MAX_S)) < 0)
		return error_recode(err, ABX_CONFIG, "bad option");
	if (ranges_parse_allowed(&allowed, allow, err) < 0)
		return -1;
	plan_options.server_type = xstrdup(type);
	plan_options.location = xstrdup(location);
	plan_options.image = xstrdup(image);
	plan_options.has_network = allowed.count > 0 || !streq(network, "none");
	return read_sources(sources, err);
}

/* One of Hetzner's own offers, by name; if there is none, missing is the error. */
static json_object *
find_offer(const char *kind, const struct cloud_pair *query, const struct abx_error *missing, struct epp_call *call,
    struct abx_error *err)
{
	auto_json json_object *answer =
	    cloud_json(&api, &(struct cloud_request){ "GET", "/{}", CLOUD_ARGS(kind), query, .call = call }, err);

	if (js_count(js_get(answer, kind)) > 0)
		return js_ref(js_at(js_get(answer, kind), 0));
	if (answer != NULL)
		*err = *missing;
	return NULL;
}

static json_object *
find_server_type(struct epp_call *call, struct abx_error *err)
{
	auto_free char *what = xformat("the server type %s", plan_options.server_type);
	struct abx_error missing;

	error_set(&missing, ABX_CONFIG, "Hetzner has no server type \"%.80s\"", plan_options.server_type);
	error_suggest(&missing, "Set the option \"server_type\" to one that `hcloud server-type list` shows.");

	auto_json json_object *type =
	    find_offer("server_types", CLOUD_PAIRS(CLOUD_PAIR("name", plan_options.server_type)), &missing, call, err);
	return type == NULL || shell_check_architecture(cloud_text(type, "architecture"), what, err) < 0 ? NULL
													 : take(&type);
}

static int
check_size(json_object *params, json_object *type, struct abx_error *err)
{
	const char *gpu = NULL;
	int64_t cpu = 0, memory = 0, disk = 0;

	if (js_read(params, err, JS_FIELD("cpu", &cpu), JS_FIELD("memory", &memory), JS_FIELD("disk", &disk),
		JS_FIELD("gpu", &gpu)) < 0)
		return -1;
	if (disk != 0 || is_set(gpu)) {
		error_set(
		    err, ABX_UNSUPPORTED, "the provider hetzner cannot honour \"%s\"", disk != 0 ? "disk" : "gpu");
		return error_suggest(err, "Leave it out. The option \"server_type\" decides the hardware.");
	}
	if (cpu > js_as_number(js_get(type, "cores")) || memory > js_as_number(js_get(type, "memory")) * KIB) {
		error_set(err, ABX_UNSUPPORTED, "the server type %s has only %s cores and %s GB of memory",
		    plan_options.server_type, cloud_text(type, "cores"), cloud_text(type, "memory"));
		return error_suggest(err, "Ask for less, or set the option \"server_type\" to a larger one.");
	}
	return 0;
}

json_object *
plan_image(struct epp_call *call, struct abx_error *err)
{
	const char *template = "base", *checkpoint = NULL;
	auto_json json_object *type = find_server_type(call, err);
	struct abx_error missing;

	if (type == NULL || check_size(call->params, type, err) < 0 ||
	    js_read(call->params, err, JS_FIELD("template", &template), JS_FIELD("checkpoint", &checkpoint)) < 0)
		return NULL;
	if (checkpoint != NULL)
		return snapshot_find(checkpoint, call, err);

	const char *name = !is_set(template) || streq(template, "base") ? plan_options.image : template;
	error_set(&missing, ABX_NO_TEMPLATE, "Hetzner has no image \"%.80s\" for %s", name, plan_options.server_type);
	error_suggest(&missing, "Name one that `hcloud image list` shows, as the template or as the option \"image\".");
	return find_offer("images",
	    CLOUD_PAIRS(CLOUD_PAIR("name", name), CLOUD_PAIR("architecture", cloud_text(type, "architecture"))),
	    &missing, call, err);
}

static int
try_making_a_key(struct abx_error *err)
{
	char id[FOLDER_ID_LENGTH + 1];
	auto_fd int dir = folder_create(id, err);
	auto_free char *path = folder_path(id);
	int status = dir < 0 ? -1 : openssh_make_key(path, FOLDER_KEY, err);

	folder_remove(id);
	return status;
}

int
plan_doctor(struct epp_call *call, struct abx_error *err)
{
	json_object *checks = js_array();
	auto_json json_object *image = plan_image(call, err);

	js_append(checks,
	    epp_check(
		"project", "the token, the server type and the image are good", "fail", image == NULL ? err : NULL));
	js_append(checks, epp_check("openssh", "it can make keys", "fail", try_making_a_key(err) < 0 ? err : NULL));
	call->result = js_object(JS_OWN("checks", checks));
	return 0;
}
