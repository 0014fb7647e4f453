#include "plugins/kubernetes/options.h"

struct options options = { .base_image = "python:3.13-slim",
	.helper_image = "busybox:1.36",
	.network = "none",
	.allow = "",
	.pending_timeout = 60 };

json_object *
options_list(const char *csv)
{
	auto_free char *copy = xstrdup(csv);
	json_object *entries = js_array();

	for (char *rest = copy, *entry; (entry = strsep(&rest, ", \t\r\n")) != NULL;)
		if (is_set(entry))
			js_append(entries, js_string(entry));
	return entries;
}

json_object *
options_map(const char *csv)
{
	auto_json json_object *entries = options_list(csv);
	auto_json json_object *map = js_object();

	js_foreach (entry, entries) {
		auto_free char *key = xstrdup(js_as_string(entry));
		char *value = key;

		strsep(&value, "=");
		if (value == NULL)
			return NULL;
		js_set(map, JS_STR(key, value));
	}
	return take(&map);
}

int
options_read(json_object *config, const char *, struct abx_error *err)
{
	static json_object *kept; /* the options' strings are lent from it */

	kept = js_sorted(config);
	options.kubeconfig = getenv("KUBECONFIG");
	if (js_read_text(kept, err, JS_FIELD("kubeconfig", &options.kubeconfig), JS_FIELD("context", &options.context),
		JS_FIELD("namespace", &options.namespace), JS_FIELD("owner", &options.owner),
		JS_FIELD("base_image", &options.base_image), JS_FIELD("helper_image", &options.helper_image),
		JS_FIELD("image_pull_secrets", &options.image_pull_secrets),
		JS_FIELD("runtime_class", &options.runtime_class), JS_FIELD("requests", &options.requests),
		JS_FIELD("limits", &options.limits), JS_FIELD("node_selector", &options.node_selector),
		JS_FIELD("tolerations", &options.tolerations),
		JS_FIELD("run_as_user", &options.run_as_user, .min = 1, .max = INT32_MAX),
		JS_FIELD("pending_timeout", &options.pending_timeout, .min = 1, .max = START_LIMIT_S),
		JS_FIELD("network", &options.network, .choices = JS_CHOICES("none", "internet", "unrestricted")),
		JS_FIELD("allow", &options.allow), JS_FIELD("guest", &options.guest)) < 0)
		return error_recode(err, ABX_CONFIG, "bad option");
	for (const char *const *name = JS_CHOICES("requests", "limits", "node_selector"); *name != NULL; name++) {
		auto_json json_object *map = options_map(js_as_string(js_get(kept, *name)));

		if (map == NULL)
			return error_set(err, ABX_CONFIG, "each entry of the option \"%s\" must be KEY=VALUE", *name);
	}
	return ranges_parse_allowed(&options.allowed, options.allow, err);
}
