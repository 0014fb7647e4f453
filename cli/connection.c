#include "cli/connection.h"

#include <ctype.h>

#include "epp/base64.h"
#include "epp/text.h"

#define BLANKS " \t\r\n"

/* One setting, by the names that it has in a layer, best first. */
struct setting {
	struct strv variables;
	const char *origin; /* where the value was found */
};

static void
setting_release(struct setting *setting)
{
	strv_release(&setting->variables);
}

#define auto_setting __attribute__((cleanup(setting_release)))

/* ABX_<PROVIDER>_<KEY>, or ABX_<KEY> without a provider. */
static char *
variable_name(const char *provider, const char *key)
{
	char *name = provider != NULL ? xformat("ABX_%s_%s", provider, key) : xformat("ABX_%s", key);

	for (char *c = name; *c != '\0'; c++)
		*c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
	return name;
}

static char *
from_environment(struct setting *setting)
{
	for (size_t i = 0; i < setting->variables.count; i++) {
		const char *text = getenv(setting->variables.items[i]);

		if (text == NULL || *(text += strspn(text, BLANKS)) == '\0')
			continue;

		size_t len = strlen(text);
		while (strchr(BLANKS, text[len - 1]) != NULL)
			len--;
		setting->origin = setting->variables.items[i];
		return xcheck(strndup(text, len));
	}
	return NULL;
}

/* The layers of configuration below the command line, highest first.  Each gives a trimmed value, or NULL. */
static char *(*const layers[])(struct setting *) = { from_environment };

static char *
setting_find(struct setting *setting)
{
	char *text = NULL;

	for (size_t i = 0; i < countof(layers) && text == NULL; i++)
		text = layers[i](setting);
	return text;
}

static int
put_text(json_object *object, const char *key, const char *text, const char *origin, struct abx_error *err)
{
	if (text != NULL && !utf8_valid(text, strlen(text)))
		return error_set(err, ABX_CONFIG, "the value of %s is not UTF-8", origin);
	js_set(object, JS_OPTIONAL(JS_STR(key, text)));
	return 0;
}

static int
resolve_field(json_object *values, const char *provider, const struct config_field *field, json_object *options,
    struct abx_error *err)
{
	auto_setting struct setting setting = { .origin = "--opt" };
	const char *given = js_as_string(js_get(options, field->key));

	strv_push(&setting.variables, variable_name(provider, field->key));
	js_foreach (alias, field->env)
		strv_push(&setting.variables, xstrdup(js_as_string(alias)));
	if (given != NULL && field->secret) {
		error_set(err, ABX_CONFIG, "%s is a secret, and other users can read a command line", field->key);
		return error_suggest(err, "Set the environment variable %s instead.", setting.variables.items[0]);
	}

	auto_free char *text = is_set(given) ? xstrdup(given) : setting_find(&setting);
	if (text == NULL)
		return 0;
	if (put_text(values, field->key, text, setting.origin, err) < 0)
		return -1;

	json_object *typed = manifest_field_convert(field, js_get(values, field->key), err);
	if (typed == NULL)
		return error_recode(err, ABX_CONFIG, "%s", setting.origin);
	js_set(values, JS_OWN(field->key, typed));
	return 0;
}

static int
resolve_fields(json_object *values, const struct manifest *manifest, json_object *options, struct abx_error *err)
{
	auto_buf struct buf keys = { 0 };

	for (size_t i = 0; i < manifest->field_count; i++) {
		if (resolve_field(values, manifest->id, &manifest->fields[i], options, err) < 0)
			return -1;
		buf_printf(&keys, "%s%s", i > 0 ? ", " : "", manifest->fields[i].key);
	}
	js_foreach_member (option, options) {
		if (manifest_field(manifest, option.key) == NULL) {
			error_set(err, ABX_CONFIG, "the provider %s has no option \"%s\"", manifest->id, option.key);
			return error_suggest(err, "Its options: %s.", keys.len > 0 ? buf_text(&keys) : "none");
		}
	}
	return 0;
}

/* A linked provider's manifest may have changed since it was agreed to. */
static bool
consented(const struct plugin *plugin, const char *table, const char *list, const char *name)
{
	json_object *consent = js_get(plugin->receipt, "consented");

	return plugin->receipt == NULL ||
	    js_contains(js_get(table != NULL ? js_get(consent, table) : consent, list), name);
}

static int
resolve_inherited(json_object *json, const struct plugin *plugin, struct abx_error *err)
{
	static const struct {
		const char *key, *member;
	} core[] = { { "sandbox_api_key", "api_key" }, { "sandbox_base_url", "api_url" },
		{ "sandbox_domain", "domain" } };

	for (size_t i = 0; i < countof(core); i++) {
		auto_setting struct setting setting = { 0 };

		if (!js_contains(plugin->manifest->inherit, core[i].key) ||
		    !consented(plugin, NULL, "inherit", core[i].key))
			continue;
		strv_push(&setting.variables, variable_name(plugin->manifest->id, core[i].key));
		strv_push(&setting.variables, variable_name(NULL, core[i].key));

		auto_free char *text = setting_find(&setting);
		if (put_text(json, core[i].member, text, setting.origin, err) < 0)
			return -1;
	}
	return 0;
}

static int
resolve_passthrough(json_object *environment, const struct plugin *plugin, struct abx_error *err)
{
	js_foreach (item, plugin->manifest->env_passthrough) {
		const char *name = js_as_string(item);

		if (consented(plugin, "security", "env_passthrough", name) &&
		    put_text(environment, name, getenv(name), name, err) < 0)
			return -1;
	}
	return 0;
}

char *
connection_default_provider(void)
{
	auto_setting struct setting setting = { 0 };

	strv_push(&setting.variables, variable_name(NULL, "provider"));

	char *chosen = setting_find(&setting);
	return chosen != NULL ? chosen : xstrdup(DEFAULT_PROVIDER);
}

int
connection_open_provider(
    struct connection *connection, const char *provider, json_object *options, struct abx_error *err)
{
	json_object *values = js_object(), *environment = js_object();
	auto_json json_object *json = js_object(
	    JS_STR("provider", provider), JS_OWN("provider_options", values), JS_OWN("environment", environment));
	struct buf header = { 0 };
	size_t len;

	if ((connection->plugin = catalog_get(provider, err)) == NULL ||
	    resolve_fields(values, connection->plugin->manifest, options, err) < 0 ||
	    resolve_inherited(json, connection->plugin, err) < 0 ||
	    resolve_passthrough(environment, connection->plugin, err) < 0)
		return -1;

	const char *text = js_print(json, &len);
	buf_add_text(&header, "X-Abx-Connection: ");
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

	if (provider == NULL)
		provider = connection_default_provider();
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
	plugin_release(&connection->plugin);
	free(connection->header);
	free(connection->reference);
	*connection = (struct connection){ 0 };
}

bool
connection_has(const struct connection *connection, enum epp_capability capability)
{
	return (connection->plugin->manifest->capabilities & capability) != 0;
}
