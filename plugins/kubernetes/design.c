#include "plugins/kubernetes/design.h"

#include "plugins/kubernetes/options.h"

#define ID_LENGTH 20
#define RECORD_VERSION 1
#define RECORD_MAX (64 * KIB) /* so that a page of them fits an answer */
#define NOBODY 65534
/* Should a create be cut short, each container ends by itself, but never within START_LIMIT_S. */
#define HELPER_SCRIPT "trap 'exit 0' USR1; trap 'exit 1' TERM; sleep 900 & wait; exit 1"
#define GUEST_GRACE_S "900"

/* {key: entry} for each entry of the option, on top of common, which is consumed. */
static json_object *
objects_of(const char *csv, const char *key, json_object *common)
{
	auto_json json_object *entries = options_list(csv);
	json_object *objects = js_array();

	js_foreach (entry, entries)
		js_append(objects, js_set_members(js_copy(common), JS_MEMBERS(JS_REF(key, entry))));
	js_release(&common);
	return objects;
}

static void
set_limit(json_object *limits, const char *resource, json_object *amount, const char *unit)
{
	auto_free char *quantity = xformat("%s%s", js_as_text(amount), unit);

	if (amount != NULL)
		js_set(limits, JS_STR(resource, quantity));
}

static json_object *
design_resources(json_object *params)
{
	json_object *limits = options_map(options.limits);

	set_limit(limits, "cpu", js_get(params, "cpu"), "");
	set_limit(limits, "memory", js_get(params, "memory"), "Mi");
	set_limit(limits, "ephemeral-storage", js_get(params, "disk"), "Mi");
	return js_object(JS_OWN("requests", options_map(options.requests)), JS_OWN("limits", limits));
}

/* The image's own user, if user is 0, keeps what a package manager needs. */
static json_object *
design_confinement(int64_t user)
{
	json_object *dropped = js_strings(user != 0 ? JS_CHOICES("ALL") : JS_CHOICES("NET_RAW", "MKNOD"));
	json_object *context = js_object(JS_BOOL("allowPrivilegeEscalation", false),
	    JS_OWN("capabilities", js_object(JS_OWN("drop", dropped))),
	    JS_OWN("seccompProfile", js_object(JS_STR("type", "RuntimeDefault"))));

	if (user != 0)
		js_set(context, JS_BOOL("runAsNonRoot", true), JS_INT("runAsUser", user), JS_INT("runAsGroup", user));
	return context;
}

static json_object *
design_helper_confinement(bool fences)
{
	json_object *context = design_confinement(options.run_as_user ?: NOBODY);

	/* Only root keeps a capability through exec. */
	if (fences) {
		js_set(context, JS_BOOL("runAsNonRoot", false), JS_INT("runAsUser", 0));
		js_set(js_get(context, "capabilities"), JS_OWN("add", js_strings(JS_CHOICES("NET_ADMIN"))));
	}
	return context;
}

static json_object *
helper_of(json_object *pod)
{
	js_foreach (container, cloud_member(pod, "spec.initContainers"))
		if (streq(cloud_text(container, "name"), POD_HELPER))
			return container;
	return NULL;
}

bool
design_can_fence(json_object *pod)
{
	return js_contains(cloud_member(helper_of(pod), "securityContext.capabilities.add"), "NET_ADMIN");
}

void
design_without_fence(json_object *pod)
{
	js_set(helper_of(pod), JS_OWN("securityContext", design_helper_confinement(false)));
}

static json_object *
design_mount(const char *volume, const char *folder, bool read_only)
{
	return js_object(JS_STR("name", volume), JS_STR("mountPath", folder), JS_BOOL("readOnly", read_only));
}

static json_object *
design_volume(const char *name)
{
	return js_object(JS_STR("name", name), JS_OWN("emptyDir", js_object()));
}

static void
add_containers(json_object *spec, const char *image, json_object *params)
{
	json_object *volumes = list_of(design_volume("guest")),
		    *mounts = list_of(design_mount("guest", POD_GUEST_FOLDER, true));

	if (options.run_as_user != 0) {
		js_append(volumes, design_volume("home"));
		js_append(mounts, design_mount("home", POD_HOME, false));
	}
	/* A quota wants resources of both, and a Pod counts as the larger. */
	json_object *helper = js_object(JS_STR("name", POD_HELPER), JS_STR("image", options.helper_image),
	    JS_OWN("command", js_strings(JS_CHOICES("sh", "-c", HELPER_SCRIPT))),
	    JS_OWN("volumeMounts", list_of(design_mount("guest", POD_GUEST_FOLDER, false))),
	    JS_OWN("resources", design_resources(params)),
	    JS_OWN("securityContext", design_helper_confinement(!streq(options.network, "unrestricted"))));
	json_object *sandbox = js_object(JS_STR("name", POD_MAIN), JS_STR("image", image),
	    JS_OWN("command", js_strings(JS_CHOICES(POD_GUEST, "main", GUEST_GRACE_S))), JS_OWN("volumeMounts", mounts),
	    JS_OWN("resources", design_resources(params)),
	    JS_OWN("securityContext", design_confinement(options.run_as_user)),
	    JS_STR("terminationMessagePolicy", "FallbackToLogsOnError"));

	js_set(spec, JS_OWN("volumes", volumes), JS_OWN("initContainers", list_of(helper)),
	    JS_OWN("containers", list_of(sandbox)));
}

/* Only a preference: where no node suits the guest, trying one gives the clearer error. */
static json_object *
design_affinity(const struct guest_binary *guest)
{
	json_object *suitable = js_array();
	struct abx_error unsuitable;

	for (const char *const *arch = JS_CHOICES("amd64", "arm64", "arm", "386", "ppc64le", "s390x", "riscv64");
	     *arch != NULL; arch++)
		if (guest_binary_check(guest, *arch, "", &unsuitable) == 0)
			js_append(suitable, js_string(*arch));

	json_object *test =
	    js_object(JS_STR("key", "kubernetes.io/arch"), JS_STR("operator", "In"), JS_OWN("values", suitable));
	json_object *wish = js_object(
	    JS_INT("weight", 100), JS_OWN("preference", js_object(JS_OWN("matchExpressions", list_of(test)))));
	return js_object(JS_OWN(
	    "nodeAffinity", js_object(JS_OWN("preferredDuringSchedulingIgnoredDuringExecution", list_of(wish)))));
}

static json_object *
design_spec(const char *image, json_object *params, const struct guest_binary *guest)
{
	json_object *selector = options_map(options.node_selector);
	json_object *spec = js_object(JS_STR("restartPolicy", "Never"), JS_INT("terminationGracePeriodSeconds", 1),
	    JS_STR("hostname", "sandbox"), JS_BOOL("automountServiceAccountToken", false),
	    JS_BOOL("enableServiceLinks", false), JS_OPTIONAL(JS_STR("runtimeClassName", options.runtime_class)),
	    JS_OWN("imagePullSecrets", objects_of(options.image_pull_secrets, "name", NULL)),
	    JS_OWN("tolerations", objects_of(options.tolerations, "key", js_object(JS_STR("operator", "Exists")))),
	    JS_OWN("nodeSelector", selector), JS_OWN("affinity", design_affinity(guest)));

	js_set(selector, JS_STR("kubernetes.io/os", "linux"));
	/* A look-up then fails at once, where a policy would let it time out. */
	if (streq(options.network, "none"))
		js_set(spec, JS_STR("dnsPolicy", "None"),
		    JS_OWN("dnsConfig", js_object(JS_OWN("nameservers", js_strings(JS_CHOICES("127.0.0.1"))))));
	add_containers(spec, image, params);
	return spec;
}

static json_object *
design_metadata(const char *owner, const char *record)
{
	char name[sizeof(POD_NAME_PREFIX) + ID_LENGTH] = POD_NAME_PREFIX;

	random_name(name + strlen(name), ID_LENGTH + 1);
	/* A service mesh would give the sandbox an identity, and stand between it and its policy. */
	return js_object(JS_STR("name", name),
	    JS_OWN("labels",
		js_object(JS_STR("app.kubernetes.io/managed-by", "abx"), JS_STR(LABEL_SANDBOX, name),
		    JS_STR(LABEL_OWNER, owner), JS_STR("sidecar.istio.io/inject", "false"))),
	    JS_OWN("annotations", js_object(JS_STR(NOTE_RECORD, record), JS_STR("linkerd.io/inject", "disabled"))));
}

static int
check_request(const char *gpu, const char *record, struct abx_error *err)
{
	if (is_set(gpu)) {
		error_set(err, ABX_UNSUPPORTED, "the provider kubernetes cannot honour \"gpu\"");
		return error_suggest(err, "Ask for the cluster's own resource, as in --opt limits=nvidia.com/gpu=1.");
	}
	if (strlen(record) > RECORD_MAX)
		return error_set(err, ABX_BAD_VALUE, "\"metadata\" is over the limit of %zu KiB", RECORD_MAX / KIB);
	return 0;
}

json_object *
design_pod(struct cluster *cluster, json_object *params, const struct guest_binary *guest, struct abx_error *err)
{
	const char *template = "base", *gpu = NULL;

	if (js_read(params, err, JS_FIELD("template", &template), JS_FIELD("gpu", &gpu)) < 0)
		return NULL;

	auto_json json_object *record = js_object(JS_INT("version", RECORD_VERSION), JS_STR("template", template));
	for (const char *const *key = JS_CHOICES("metadata", "cpu", "memory", "disk"); *key != NULL; key++)
		js_set(record, JS_OPTIONAL(JS_REF(*key, js_get(params, *key))));

	const char *text = js_print(record, NULL);
	auto_free char *owner = check_request(gpu, text, err) < 0 ? NULL : pod_owner(cluster, err);
	if (owner == NULL)
		return NULL;
	return js_object(JS_STR("apiVersion", "v1"), JS_STR("kind", "Pod"),
	    JS_OWN("metadata", design_metadata(owner, text)),
	    JS_OWN("spec", design_spec(streq(template, "base") ? options.base_image : template, params, guest)));
}
