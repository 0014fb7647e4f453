/* A request's connection: which provider it means, and what that provider's process is to be given. */
#pragma once

#include "engine/store/catalog.h"

/* From the X-Abx-Connection header, which may be NULL or empty. */
json_object *connection_decode(const char *header, struct abx_error *err);

/* Only the keys that mean something, checked, and in a fixed order: equal connections print alike. */
json_object *connection_clean(json_object *connection, struct abx_error *err);

/* named is the provider that the path names, or NULL; it must agree with the connection. */
const char *connection_provider(json_object *clean, const char *named, struct abx_error *err);

/* What abx's own HTTP client needs of the caller's environment, when it works for a third party's plugin. */
#define CONNECTION_NETWORK_VARIABLES \
	JS_CHOICES("http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY", "no_proxy", \
	    "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE")

/* The variables that the plugin may have: from callers or, if that is NULL, from the engine's own. */
json_object *connection_environment(json_object *callers, const struct plugin *plugin);

struct settings {
	json_object *config, *core; /* for initialize */
	json_object *options;       /* what the caller set, less the secrets */
	json_object *environment;
	json_object *secrets; /* an array of the values to mask */
};

/* Fill zeroed settings, which the caller releases also on failure. */
int connection_resolve(
    json_object *clean, const struct plugin *plugin, struct settings *settings, struct abx_error *err);
void settings_release(struct settings *settings);
