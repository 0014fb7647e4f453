#include "cli/connection.h"

#include "cli/http.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "cli/settings/layers.h"
#include "engine/home.h"
#include "engine/store/connection.h"
#include "epp/base64.h"
#include "epp/text.h"

#define HEADER_START "X-Abx-Connection: "

static int
resolve_settings(json_object *json, const struct plugin *plugin, json_object *options, struct abx_error *err)
{
	auto_profile struct profile profile = { 0 };

	if (profile_resolve(&profile, plugin, options, err) < 0)
		return -1;
	for (const struct setting *setting = profile.items; setting < profile.items + profile.count; setting++) {
		if (setting->core != NULL)
			js_set(json, JS_OPTIONAL(JS_REF(setting->core->member, setting->value)));
		else
			js_set(
			    js_get(json, "provider_options"), JS_OPTIONAL(JS_REF(setting->field->key, setting->value)));
	}
	return 0;
}

static int
send_variable(json_object *environment, const char *name, struct abx_error *err)
{
	const char *text = getenv(name);

	if (text != NULL && !utf8_valid(text, strlen(text)))
		return error_set(err, ABX_CONFIG, "the value of %s is not UTF-8", name);
	js_set(environment, JS_OPTIONAL(JS_STR(name, text)));
	return 0;
}

static int
resolve_passthrough(json_object *environment, const struct plugin *plugin, struct abx_error *err)
{
	/* A linked provider's manifest may have changed since it was agreed to. */
	json_object *agreed = js_get(js_get(js_get(plugin->receipt, "consented"), "security"), "env_passthrough");

	js_foreach (name, plugin->manifest->env_passthrough)
		if ((plugin->receipt == NULL || js_contains(agreed, js_as_string(name))) &&
		    send_variable(environment, js_as_string(name), err) < 0)
			return -1;
	/* The engine gives these only to the rest host and to a hybrid plugin's envd client. */
	for (const char *const *name = CONNECTION_NETWORK_VARIABLES; plugin->receipt != NULL && *name != NULL; name++)
		if (send_variable(environment, *name, err) < 0)
			return -1;
	return 0;
}

char *
connection_default_provider(struct abx_error *err)
{
	auto_setting struct setting setting = { 0 };

	if (setting_resolve_core(&setting, "provider", err) < 0)
		return NULL;
	if (setting.value != NULL && !manifest_id_valid(js_as_string(setting.value))) {
		error_set(err, ABX_CONFIG, "%s: \"%.80s\" is not a provider's id", setting.origin,
		    js_as_string(setting.value));
		error_suggest(err, "Correct it there, or remove it. An id is lower-case letters, digits and hyphens.");
		return NULL;
	}
	return xstrdup(setting.value != NULL ? js_as_string(setting.value) : DEFAULT_PROVIDER);
}

int
connection_open_provider(
    struct connection *connection, const char *provider, json_object *options, struct abx_error *err)
{
	json_object *environment = js_object();
	auto_json json_object *json = js_object(
	    JS_STR("provider", provider), JS_OWN("provider_options", js_object()), JS_OWN("environment", environment));
	struct buf header = { 0 };
	size_t len;

	if ((connection->plugin = catalog_get(provider, err)) == NULL ||
	    resolve_settings(json, connection->plugin, options, err) < 0 ||
	    resolve_passthrough(environment, connection->plugin, err) < 0)
		return -1;

	const char *text = js_print(json, &len);
	buf_add_text(&header, HEADER_START);
	base64url_add(&header, text, len);
	connection->header = buf_take(&header);
	connection->provider = connection->plugin->manifest->id;
	return 0;
}

/* --network and --allow are short for the provider's options of those names. */
static int
add_option_flags(json_object *options, const struct invocation *inv, struct abx_error *err)
{
	for (const char *const *key = JS_CHOICES("network", "allow"); *key != NULL; key++) {
		json_object *value = flag_value(inv, *key);
		auto_buf struct buf text = { 0 };

		if (value == NULL)
			continue;
		if (js_has(options, *key))
			return error_set(err, ABX_CONFIG, "give either --%s or --opt %s=, not both", *key, *key);
		js_foreach (item, value)
			buf_printf(&text, "%s%s", item_index > 0 ? "," : "", js_as_string(item));
		js_set(options, JS_STR(*key, js_is(value, json_type_array) ? buf_text(&text) : js_as_string(value)));
	}
	return 0;
}

int
connection_open(struct connection *connection, const struct invocation *inv, const char *sandbox, struct abx_error *err)
{
	const char *flagged = flag_text(inv, "provider", NULL);
	const char *colon = sandbox != NULL ? strchr(sandbox, ':') : NULL;
	const char *id = colon != NULL ? colon + 1 : sandbox;
	auto_free char *provider = colon != NULL ? xcheck(strndup(sandbox, colon - sandbox)) : xstrdup(flagged);

	if (provider == NULL && (provider = connection_default_provider(err)) == NULL)
		return -1;
	if (sandbox != NULL && (!is_set(id) || (colon != NULL && !manifest_id_valid(provider)))) {
		error_set(err, ABX_CONFIG, "\"%s\" is not a sandbox's id", sandbox);
		return error_suggest(err, "Write PROVIDER:ID or ID, as `abx sandbox list` shows it.");
	}
	if (flagged != NULL && !streq(flagged, provider))
		return error_set(
		    err, ABX_MISMATCH, "%s names one provider, and --provider %s another", sandbox, flagged);

	auto_json json_object *options = js_copy(flag_value(inv, "opt"));
	if (add_option_flags(options, inv, err) < 0 || connection_open_provider(connection, provider, options, err) < 0)
		return -1;
	if (id != NULL)
		connection_select(connection, id);
	return 0;
}

struct connection
connection_borrow(const struct connection *lender)
{
	return (struct connection){ lender->plugin, lender->provider, lender->header, .borrowed = true };
}

void
connection_select(struct connection *connection, const char *sandbox_id)
{
	free(connection->reference);
	connection->reference = xformat("%s:%s", connection->provider, sandbox_id);
	connection->sandbox_id = connection->reference + strlen(connection->provider) + 1;
}

void
connection_release(struct connection *connection)
{
	if (!connection->borrowed) {
		plugin_release(&connection->plugin);
		free(connection->header);
	}
	free(connection->reference);
	*connection = (struct connection){ 0 };
}

int
connection_settings(const struct connection *connection, struct settings *settings, struct abx_error *err)
{
	auto_json json_object *sent = connection_decode(connection->header + strlen(HEADER_START), err);

	return sent != NULL ? connection_resolve(sent, connection->plugin, settings, err) : -1;
}

uint64_t
connection_capabilities(const struct connection *connection)
{
	const struct manifest *manifest = connection->plugin->manifest;
	const struct connection provider = connection_borrow(connection);
	auto_json json_object *answer = NULL;
	struct abx_error met_again_later;

	if (manifest->possible != manifest->capabilities &&
	    http_call(&provider, &answer, &met_again_later, "GET", "/capabilities") < 0)
		return manifest->possible;
	return manifest->capabilities | epp_capabilities_from_names(js_get(answer, "extensions"));
}

bool
connection_has(const struct connection *connection, enum epp_capability capability)
{
	const struct manifest *manifest = connection->plugin->manifest;

	return (manifest->capabilities & capability) != 0 ||
	    ((manifest->possible & capability) != 0 && (connection_capabilities(connection) & capability) != 0);
}

bool
connection_is_in_use(const char *id)
{
	struct abx_error err;
	auto_free char *chosen = connection_default_provider(&err);
	auto_free char *roster = home_path("roster/%s", id);
	auto_plugin struct plugin *plugin = catalog_get(id, &err);
	auto_profile struct profile profile = { 0 };

	if (!manifest_is_builtin(id) || streq(id, DEFAULT_PROVIDER) || (chosen != NULL && streq(id, chosen)) ||
	    access(roster, F_OK) == 0 || plugin == NULL || profile_resolve(&profile, plugin, NULL, &err) < 0)
		return true;
	for (size_t i = 0; i < profile.count; i++)
		if (profile.items[i].layer != LAYER_NONE)
			return true;
	return false;
}

/* A provider that is not set up has nothing to hide; any other failure might. */
static int
visit_all(connection_fn *visit, void *arg)
{
	auto_json json_object *providers = catalog_describe();
	int status = 0;

	js_foreach (provider, providers) {
		const char *id = js_as_string(js_get(provider, "id"));
		auto_connection struct connection connection = { 0 };
		struct abx_error err;

		if (!connection_is_in_use(id) ||
		    (connection_open_provider(&connection, id, NULL, &err) == 0 &&
			visit(&connection, arg, &err) == 0) ||
		    interrupt_wait(0))
			continue;
		output_notice("%s is left out: %s", id, err.msg);
		if (err.code != ABX_CONFIG && err.code != ABX_BAD_CREDENTIALS)
			status = 1;
	}
	return status;
}

int
connection_each(struct invocation *inv, connection_fn *visit, void *arg, struct abx_error *err)
{
	auto_connection struct connection connection = { 0 };

	if (!flag_given(inv, "all-providers"))
		return connection_open(&connection, inv, NULL, err) < 0 ? -1 : visit(&connection, arg, err);
	if (!flag_given(inv, "provider") && !flag_given(inv, "opt"))
		return visit_all(visit, arg);
	error_set(err, ABX_BAD_VALUE, "--all-providers goes with neither --provider nor --opt");
	return invocation_misuse(inv, err);
}
