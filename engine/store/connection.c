#include "engine/store/connection.h"

#include "epp/base64.h"

#define HTTP_TIMEOUT_S 30

/* The connection's own account keys, each with the core key that it sets, if any. */
static const struct {
	const char *name, *core_name;
	bool secret;
} account_keys[] = {
	{ "api_key", "sandbox_api_key", true },
	{ "api_url", "sandbox_base_url", false },
	{ "domain", "sandbox_domain", false },
	{ "region", NULL, false },
	{ "access_key_id", NULL, false },
	{ "access_key_secret", NULL, true },
};

json_object *
connection_decode(const char *header, struct abx_error *err)
{
	auto_buf struct buf text = { 0 };
	json_object *connection = NULL;

	if (!is_set(header))
		return js_object();
	if (!base64url_parse(&text, header, strlen(header)))
		error_set(err, ABX_BAD_VALUE, "X-Abx-Connection is not base64url");
	else if ((connection = js_parse(buf_text(&text), text.len, err)) == NULL)
		error_wrap(err, "X-Abx-Connection");
	return connection;
}

static int
copy_text(json_object *clean, json_object *connection, const char *key, struct abx_error *err)
{
	const char *text = NULL;

	if (js_read(connection, err, JS_FIELD(key, &text)) < 0)
		return -1;
	if (is_set(text))
		js_set(clean, JS_STR(key, text));
	return 0;
}

json_object *
connection_clean(json_object *connection, struct abx_error *err)
{
	auto_json json_object *clean = js_object();
	json_object *options = NULL, *environment = NULL;
	int status = js_read(connection, err, JS_FIELD("provider_options", &options, .shape = JS_OBJECT),
	    JS_FIELD("environment", &environment, .shape = JS_ENVIRONMENT));

	for (size_t i = 0; status == 0 && i < countof(account_keys); i++)
		status = copy_text(clean, connection, account_keys[i].name, err);
	if (status < 0 || copy_text(clean, connection, "provider", err) < 0) {
		error_wrap(err, "the connection");
		return NULL;
	}
	if (js_count(options) > 0)
		js_set(clean, JS_OWN("provider_options", js_sorted(options)));
	js_set(clean, JS_OPTIONAL(JS_OWN("environment", js_sorted(environment))));
	return take(&clean);
}

const char *
connection_provider(json_object *clean, const char *named, struct abx_error *err)
{
	const char *chosen = js_as_string(js_get(clean, "provider"));

	if (named != NULL && chosen != NULL && !streq(named, chosen)) {
		error_set(
		    err, ABX_MISMATCH, "the path names the provider %s, but the connection names %.80s", named, chosen);
		return NULL;
	}
	if (named != NULL || chosen != NULL)
		return named != NULL ? named : chosen;
	for (size_t i = 0; i < countof(account_keys); i++)
		if (js_has(clean, account_keys[i].name))
			return CLOUD_PROVIDER;
	return DEFAULT_PROVIDER;
}

/* An edited manifest of a linked plugin gets no more than its user agreed to. */
static bool
consented(const struct plugin *plugin, json_object *agreed, const char *name)
{
	return plugin->receipt == NULL || js_contains(agreed, name);
}

static void
resolve_core(json_object *clean, const struct plugin *plugin, struct settings *settings)
{
	json_object *agreed = js_get(js_get(plugin->receipt, "consented"), "inherit");

	settings->core = js_object(JS_INT("http_timeout", HTTP_TIMEOUT_S));
	for (size_t i = 0; i < countof(account_keys); i++) {
		json_object *value = js_get(clean, account_keys[i].name);
		const char *name = account_keys[i].core_name;

		if (value != NULL && account_keys[i].secret)
			js_append(settings->secrets, js_ref(value));
		if (value != NULL && name != NULL && js_contains(plugin->manifest->inherit, name) &&
		    consented(plugin, agreed, name))
			js_set(settings->core, JS_REF(name, value));
	}
}

static void
pass_variable(json_object *environment, json_object *callers, const char *name)
{
	js_set(environment,
	    JS_OPTIONAL(JS_STR(name, callers != NULL ? js_as_string(js_get(callers, name)) : getenv(name))));
}

json_object *
connection_environment(json_object *callers, const struct plugin *plugin)
{
	json_object *agreed = js_get(js_get(js_get(plugin->receipt, "consented"), "security"), "env_passthrough");
	json_object *environment = js_object();

	js_foreach (name, plugin->manifest->env_passthrough)
		if (consented(plugin, agreed, js_as_string(name)))
			pass_variable(environment, callers, js_as_string(name));
	/* All the code that runs for this kind is abx's own. */
	if (streq(plugin->manifest->kind, "rest"))
		for (const char *const *name = CONNECTION_NETWORK_VARIABLES; *name != NULL; name++)
			pass_variable(environment, callers, *name);
	return environment;
}

static json_object *
given_value(json_object *clean, const char *key)
{
	json_object *option = js_get(js_get(clean, "provider_options"), key);

	if (option != NULL && is_set(js_as_text(option)))
		return option;
	for (size_t i = 0; i < countof(account_keys); i++)
		if (account_keys[i].core_name == NULL && streq(account_keys[i].name, key))
			return js_get(clean, key);
	return NULL;
}

static int
resolve_field(json_object *clean, const char *provider, const struct config_field *field, struct settings *settings,
    struct abx_error *err)
{
	json_object *given = given_value(clean, field->key);
	auto_json json_object *value =
	    given != NULL ? manifest_field_convert(field, given, err) : js_ref(field->fallback);

	if (given != NULL && value == NULL)
		return error_recode(err, ABX_CONFIG, "bad option");
	if (value == NULL && field->required) {
		error_set(err, field->credential ? ABX_BAD_CREDENTIALS : ABX_CONFIG, "the option \"%s\" is required",
		    field->key);
		return error_suggest(err,
		    "Set it with `abx config set providers.%s.%s`, or in the connection's provider_options.", provider,
		    field->key);
	}
	js_set(settings->config, JS_OPTIONAL(JS_REF(field->key, value)));
	if (given != NULL && field->secret)
		js_append(settings->secrets, js_ref(value));
	else if (given != NULL)
		js_set(settings->options, JS_REF(field->key, value));
	return 0;
}

static int
check_credentials(const struct manifest *manifest, const struct settings *settings, struct abx_error *err)
{
	auto_buf struct buf wanted = { 0 };

	js_foreach (group, manifest->auth_any_of) {
		size_t present = 0;

		js_foreach (key, group)
			present +=
			    js_has(settings->config, js_as_string(key)) || js_has(settings->core, js_as_string(key));
		if (present == js_count(group))
			return 0;
		js_foreach (key, group)
			buf_printf(&wanted, "%s%s",
			    key_index > 0         ? " with "
				: group_index > 0 ? ", or "
						  : "",
			    js_as_string(key));
	}
	if (wanted.len == 0)
		return 0;
	error_set(err, ABX_BAD_CREDENTIALS, "credentials are required: %s", buf_text(&wanted));
	return error_suggest(
	    err, "Set each with `abx config set providers.%s.KEY`, or in the connection.", manifest->id);
}

/* The Python SDK reads the manifest in the store, and sends each of its fields that has a value or a default. */
static bool
is_left_over(const struct plugin *plugin, const char *key)
{
	auto_plugin struct plugin *displaced = catalog_get_displaced(plugin);

	return displaced != NULL && manifest_field(displaced->manifest, key) != NULL;
}

static int
refuse_unknown_options(json_object *clean, const struct plugin *plugin, struct abx_error *err)
{
	const struct manifest *manifest = plugin->manifest;
	auto_buf struct buf known = { 0 };

	js_foreach_member (option, js_get(clean, "provider_options")) {
		if (manifest_field(manifest, option.key) != NULL || is_left_over(plugin, option.key))
			continue;
		for (size_t i = 0; i < manifest->field_count; i++)
			buf_printf(&known, "%s%s", i > 0 ? ", " : "", manifest->fields[i].key);
		error_set(err, ABX_CONFIG, "there is no option \"%.80s\"", option.key);
		return error_suggest(err, "Its options are: %s.", known.len > 0 ? buf_text(&known) : "none");
	}
	return 0;
}

int
connection_resolve(json_object *clean, const struct plugin *plugin, struct settings *settings, struct abx_error *err)
{
	const struct manifest *manifest = plugin->manifest;
	int status = refuse_unknown_options(clean, plugin, err);

	settings->config = js_object();
	settings->options = js_object();
	settings->secrets = js_array();
	resolve_core(clean, plugin, settings);
	settings->environment = connection_environment(js_get(clean, "environment"), plugin);
	for (size_t i = 0; status == 0 && i < manifest->field_count; i++)
		status = resolve_field(clean, plugin->manifest->id, &manifest->fields[i], settings, err);
	if (status < 0 || check_credentials(manifest, settings, err) < 0)
		return error_wrap(err, "provider %s", manifest->id);
	return 0;
}

void
settings_release(struct settings *settings)
{
	js_release(&settings->config);
	js_release(&settings->core);
	js_release(&settings->options);
	js_release(&settings->environment);
	js_release(&settings->secrets);
}
