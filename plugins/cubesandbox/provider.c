/* Tencent's CubeSandbox: plain HTTP, an optional key, and a proxy that is dialled in place of each sandbox's name. */
#include "plugins/cubesandbox/template.h"
#include "plugins/envd/snapshots.h"

#define PROXY_PORT_DEFAULT 80
#define WHOLE_LIST 10000 /* CubeAPI gives no second page */

static char *
with_port(const char *host)
{
	const char *colon = strrchr(host, ':');

	return colon != NULL && strchr(colon, ']') == NULL ? xstrdup(host) : xformat("%s:%d", host, PROXY_PORT_DEFAULT);
}

static int
configure(json_object *config, const char *, struct abx_error *err)
{
	const char *base_url, *domain, *key = NULL, *proxy = NULL;

	if (js_read(config, err, JS_FIELD("base_url", &base_url, .required = true),
		JS_FIELD("domain", &domain, .required = true), JS_FIELD("api_key", &key),
		JS_FIELD("proxy", &proxy)) < 0 ||
	    control_check_host("domain", domain, err) < 0 ||
	    (proxy != NULL && control_check_host("proxy", proxy, err) < 0))
		return -1;
	control = (struct control_dialect){ .port_url = "http://{port}-{id}.{domain}",
		.domain = xstrdup(domain),
		.connect_to = proxy != NULL ? with_port(proxy) : NULL,
		.user = "root",
		.drops_envs = true,
		.snapshots_memory = true,
		.page_size = WHOLE_LIST };
	if (template_configure(config, err) < 0)
		return -1;
	return control_set_api("CubeAPI", base_url, "X-API-Key", key, err);
}

/* abx's engine refuses the rest from the manifest; another host may not. */
static int
run_code(struct epp_call *call, struct abx_error *err)
{
	if (!streq(js_as_text(js_get(call->params, "mode")), "default-context") ||
	    js_get(call->params, "context_id") != NULL)
		return error_set(err, ABX_UNSUPPORTED, "CubeSandbox runs code only in the \"mode\" default-context");
	return route_serve(call, err);
}

int
main(void)
{
	static const struct epp_method methods[] = {
		CONTROL_METHODS,
		CONTROL_PAUSE_METHODS,
		{ "code.run", .run = run_code },
		SNAPSHOT_METHODS,
		{ "template.list", .run = template_list },
		{ "template.build", .run = template_build },
		{ "template.delete", .run = snapshots_delete },
		{ 0 },
	};

	epp_serve(&(struct epp_provider){ "cubesandbox", PACKAGE_VERSION, configure, methods });
}
