/* E2B itself, whose dialect the others imitate. */
#include "plugins/envd/control.h"

static int
configure(json_object *config, const char *, struct abx_error *err)
{
	const char *key, *domain, *base_url = NULL, *sandbox_url = NULL;

	if (js_read(config, err, JS_FIELD("api_key", &key, .required = true),
		JS_FIELD("domain", &domain, .required = true), JS_FIELD("base_url", &base_url),
		JS_FIELD("sandbox_url", &sandbox_url)) < 0 ||
	    control_check_host("domain", domain, err) < 0 ||
	    (sandbox_url != NULL && cloud_check_url("sandbox_url", sandbox_url, err) < 0))
		return -1;

	auto_free char *default_url = xformat("https://api.%s", domain);
	control = (struct control_dialect){ .port_url = xstrdup(sandbox_url ?: "https://{port}-{id}.{domain}"),
		.domain = xstrdup(domain),
		.tags_templates = true,
		.takes_sizes = true };
	return control_set_api("E2B", base_url ?: default_url, "X-API-Key", key, err);
}

int
main(void)
{
	static const struct epp_method methods[] = {
		CONTROL_METHODS,
		CONTROL_PAUSE_METHODS,
		ENVD_CODE_METHODS(control_serve),
		{ 0 },
	};

	epp_serve(&(struct epp_provider){ "e2b", PACKAGE_VERSION, configure, methods });
}
