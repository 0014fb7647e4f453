/* The container edition of Alibaba Cloud's Agent Sandbox, which is the sandbox-manager of OpenKruise Agents. */
#include "plugins/envd/snapshots.h"

#define PRIVATE_API_PATH "/kruise/api"

static char *
domain_of(const char *base_url)
{
	const char *host = strstr(base_url, "://") + strlen("://");

	host += has_prefix(host, "api.") ? strlen("api.") : 0;
	return xcheck(strndup(host, strcspn(host, "/")));
}

/* A private gateway that is named without a path still has its API under one. */
static char *
api_url(const char *base_url, const char *domain, bool is_private)
{
	if (base_url == NULL)
		return is_private ? xformat("https://%s" PRIVATE_API_PATH, domain) : xformat("https://api.%s", domain);

	const char *host = strstr(base_url, "://") + strlen("://"), *path = host + strcspn(host, "/");
	if (is_private && path[strspn(path, "/")] == '\0')
		return xformat("%.*s" PRIVATE_API_PATH, (int)(path - base_url), base_url);
	return xstrdup(base_url);
}

static int
configure(json_object *config, const char *, struct abx_error *err)
{
	const char *key, *domain = NULL, *base_url = NULL, *protocol = "native";

	if (js_read(config, err, JS_FIELD("api_key", &key, .required = true), JS_FIELD("domain", &domain),
		JS_FIELD("base_url", &base_url),
		JS_FIELD("protocol", &protocol, .choices = JS_CHOICES("native", "private"))) < 0 ||
	    (domain != NULL && control_check_host("domain", domain, err) < 0) ||
	    (base_url != NULL && cloud_check_url("base_url", base_url, err) < 0))
		return -1;
	if (domain == NULL && base_url == NULL) {
		error_set(err, ABX_CONFIG, "one of the options \"domain\" and \"base_url\" is required");
		return error_suggest(err, "Set it with `abx config set providers.alicloud-container.domain HOST`.");
	}

	bool is_private = streq(protocol, "private");
	auto_free char *url = api_url(base_url, domain, is_private);
	control = (struct control_dialect){
		.port_url = xformat("%s://%s", has_prefix(url, "https:") ? "https" : "http",
		    is_private ? "{domain}/kruise/{id}/{port}" : "{port}-{id}.{domain}"),
		.domain = domain != NULL ? xstrdup(domain) : domain_of(base_url),
		.user = "user", /* the envdVersion of its records is a constant */
	};
	return control_set_api("the sandbox-manager", url, "X-API-Key", key, err);
}

int
main(void)
{
	static const struct epp_method methods[] = {
		CONTROL_METHODS,
		CONTROL_PAUSE_METHODS,
		ENVD_CODE_METHODS(route_serve),
		SNAPSHOT_METHODS,
		{ 0 },
	};

	epp_serve(&(struct epp_provider){ "alicloud-container", PACKAGE_VERSION, configure, methods });
}
