/* The host of the kind rest: a manifest with no code, for any server that has the first version of E2B's API. */
#include "plugins/envd/control.h"
#include "plugins/rest/endpoint.h"

static const char *
read_key(const char *id, json_object *config, struct abx_error *err)
{
	const char *key = js_as_string(js_get(config, "api_key"))
	    ?: js_as_string(js_get(js_get(epp_handshake(), "core"), "sandbox_api_key"));
	bool has_field = cloud_member(epp_handshake(), "manifest.config.fields.api_key") != NULL;

	if (key != NULL)
		return key;
	error_set(err, ABX_BAD_KEY, "the provider %s has no API key", id);
	error_suggest(
	    err, "Set it with `abx config set providers.%s.%s`.", id, has_field ? "api_key" : "sandbox_api_key");
	return NULL;
}

static const char *
key_header(void)
{
	json_object *auth = cloud_member(epp_handshake(), "manifest.endpoint.auth");
	const char *header = js_as_string(js_get(auth, "header")) ?: "X-API-Key";

	if (!streq(js_as_text(js_get(auth, "scheme")), "header"))
		return "Authorization";
	/* In this spelling the key goes as it is, without the word Bearer. */
	return streq(header, "Authorization") ? "authorization" : header;
}

static char *
host_without_api(const char *url)
{
	const char *host = strchr(url, '/') + 2;

	host += has_prefix(host, "api.") ? strlen("api.") : 0;
	return xcheck(strndup(host, strcspn(host, "/")));
}

static int
configure(json_object *config, const char *, struct abx_error *err)
{
	const char *id = js_as_text(js_get(epp_handshake(), "provider_id")), *key;
	auto_free char *base_url = NULL, *domain = NULL;

	if (endpoint_find(epp_handshake(), "base_url", &base_url, err) < 0 ||
	    endpoint_find(epp_handshake(), "domain", &domain, err) < 0)
		return -1;
	if (base_url == NULL) {
		error_set(err, ABX_CONFIG, "the provider %s has no address", id);
		return error_suggest(err, "Set the options that its [endpoint] is derived from, or sandbox_base_url.");
	}
	if (cloud_check_url("base_url", base_url, err) < 0 ||
	    (domain != NULL && control_check_host("domain", domain, err) < 0) ||
	    (key = read_key(id, config, err)) == NULL)
		return -1;
	control = (struct control_dialect){ .port_url = "https://{port}-{id}.{domain}",
		.domain = take(&domain) ?: host_without_api(base_url),
		.user = "user",
		.tags_templates = true,
		.takes_sizes = true,
		.lists_by_v1 = true,
		.resumes_by_v1 = true };
	return control_set_api(xstrdup(id), base_url, key_header(), key, err);
}

/* The engine lets through only what the manifest declares. */
int
main(void)
{
	static const struct epp_method methods[] = {
		CONTROL_METHODS,
		CONTROL_PAUSE_METHODS,
		ENVD_CODE_METHODS(route_serve),
		{ 0 },
	};

	epp_serve(&(struct epp_provider){ "rest", PACKAGE_VERSION, configure, methods });
}
