/* The express edition of Alibaba Cloud's Agent Sandbox: E2B's API, beside a management API of its own. */
#include "plugins/alicloud-express/commands.h"
#include "plugins/alicloud-express/managed_key.h"
#include "plugins/alicloud-express/mounts.h"
#include "plugins/alicloud-express/pop.h"
#include "plugins/envd/snapshots.h"

static int
shape_create(json_object *params, json_object *body, struct abx_error *err)
{
	js_set(body, JS_BOOL("autoPause", false), JS_OPTIONAL(JS_REF("gpu", js_get(params, "gpu"))));
	return mounts_add_to_create(params, body, err);
}

/* It becomes part of the name of a host that gets the credentials. */
static int
check_region(const char *region, struct abx_error *err)
{
	if (region[strspn(region, "abcdefghijklmnopqrstuvwxyz0123456789-")] == '\0')
		return 0;
	return error_set(err, ABX_CONFIG, "\"%.80s\" is no region's id, such as cn-hangzhou", region);
}

static int
configure(json_object *config, const char *data_dir, struct abx_error *err)
{
	const char *region, *key = NULL, *base_url = NULL, *domain = NULL, *management_url = NULL;
	const char *key_id = NULL, *key_secret = NULL, *token = NULL, *team = NULL;

	if (js_read(js_get(epp_handshake(), "core"), err, JS_FIELD("sandbox_api_key", &key),
		JS_FIELD("sandbox_base_url", &base_url), JS_FIELD("sandbox_domain", &domain)) < 0 ||
	    js_read(config, err, JS_FIELD("region", &region, .required = true),
		JS_FIELD("management_url", &management_url), JS_FIELD("access_key_id", &key_id),
		JS_FIELD("access_key_secret", &key_secret), JS_FIELD("security_token", &token),
		JS_FIELD("team_id", &team)) < 0 ||
	    check_region(region, err) < 0 ||
	    (domain != NULL && control_check_host("sandbox_domain", domain, err) < 0) ||
	    (base_url != NULL && cloud_check_url("sandbox_base_url", base_url, err) < 0) ||
	    (management_url != NULL && cloud_check_url("management_url", management_url, err) < 0))
		return -1;

	pop = (struct pop_account){ xstrdup(management_url) ?: xformat("https://sandbox.%s.aliyuncs.com", region),
		xstrdup(region), xstrdup(key_id), xstrdup(key_secret), xstrdup(token) };
	managed_key_configure(data_dir, team);

	auto_free char *default_url = xformat("https://api.%s.e2b.fc.aliyuncs.com", region);
	control = (struct control_dialect){ .port_url = "https://{port}-{id}.{domain}",
		.domain = xstrdup(domain) ?: xformat("%s.e2b.fc.aliyuncs.com", region),
		.user = "user",
		.tags_templates = true,
		.takes_sizes = true,
		.shape_create = shape_create };
	if (control_set_api("Agent Sandbox", base_url ?: default_url, "Authorization", key, err) < 0)
		return -1;
	if (!is_set(key))
		control.api.sign = managed_key_authorize;
	return 0;
}

int
main(void)
{
	static const struct epp_method methods[] = {
		CONTROL_METHODS,
		CONTROL_PAUSE_METHODS,
		ENVD_CODE_METHODS(route_serve),
		SNAPSHOT_METHODS,
		{ "provider.commands.run", .run = commands_run },
		{ 0 },
	};

	epp_serve(&(struct epp_provider){ "alicloud-express", PACKAGE_VERSION, configure, methods });
}
