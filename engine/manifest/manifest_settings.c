/* The tables of a manifest that say what the provider is given. */
#include <ctype.h>
#include <strings.h>

#include "engine/manifest/manifest_tables.h"

#define KEY_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_"

static const char *const inheritable[] = { "sandbox_api_key", "sandbox_base_url", "sandbox_domain", NULL };

/* With those, the keys that the abx tools keep for settings of their own. */
static const char *const reserved_prefixes[] = { "ABX_", "E2B_", "ALICLOUD_" };
static const char *const reserved_keys[] = { "provider", "http_timeout", "http2", "max_connections",
	"max_keepalive_connections", "keepalive_expiry", "ws_ping_interval", "log_level", "default_template",
	"github_token", "template_index_url", "template_dir", "mcp_auth_token", "mcp_allowed_origins",
	"mcp_runtime_dir", NULL };

const char *
manifest_reserved_prefix(const char *variable)
{
	for (size_t i = 0; i < countof(reserved_prefixes); i++)
		if (strncasecmp(variable, reserved_prefixes[i], strlen(reserved_prefixes[i])) == 0)
			return reserved_prefixes[i];
	return NULL;
}

/* A vendor's variables may fill the fields of the built-in provider that bears its name. */
static bool
is_namesake(const struct section *section, const char *key, const char *prefix)
{
	const char *id = section->manifest->id;

	return streq(key, "env") && id != NULL && strcspn(id, "-") + 1 == strlen(prefix) &&
	    strncasecmp(id, prefix, strcspn(id, "-")) == 0 && manifest_is_builtin(id);
}

static int
check_variable_names(const struct section *section, const char *key, struct abx_error *err)
{
	js_foreach (item, js_get(section->table, key)) {
		const char *name = js_as_string(item);

		if (!is_set(name) || isdigit((unsigned char)name[0]) ||
		    name[strspn(name, KEY_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ")] != '\0')
			return section_fault(section, key, err, "holds \"%s\", which is no variable's name", name);

		const char *prefix = manifest_reserved_prefix(name);
		if (prefix != NULL && !is_namesake(section, key, prefix))
			return section_fault(section, key, err, "may not name %s: %s* is reserved", name, prefix);
	}
	return 0;
}

int
manifest_read_security(struct section *section, struct abx_error *err)
{
	if (section_read(section, err,
		JS_FIELD("env_passthrough", &section->manifest->env_passthrough, .shape = JS_STRINGS),
		SECTION_TREE("network", JS_STRINGS),
		SECTION_TREE("filesystem", JS_STRINGS, .choices = JS_CHOICES("data_dir", "cwd", "home", "any")),
		SECTION_FLAG("spawns_processes")) < 0)
		return -1;
	return check_variable_names(section, "env_passthrough", err);
}

int
manifest_read_core(struct section *section, struct abx_error *err)
{
	return section_read(section, err,
	    JS_FIELD("inherit", &section->manifest->inherit, .shape = JS_STRINGS, .choices = inheritable));
}

static int
check_field_key(const struct section *fields, const char *key, struct abx_error *err)
{
	if (!islower((unsigned char)key[0]) || key[strspn(key, KEY_CHARACTERS)] != '\0')
		return section_fault(fields, key, err, "must be lower-case letters, digits and underscores");
	if (list_index(reserved_keys, key) >= 0 || list_index(inheritable, key) >= 0 || has_prefix(key, "shortcuts"))
		return section_fault(fields, key, err, "is the name of one of abx's own settings");
	if (!js_is(js_get(fields->table, key), json_type_object))
		return section_fault(fields, key, err, "must be a table");
	return 0;
}

static int
read_field(const struct section *section, struct config_field *field, struct abx_error *err)
{
	field->type = "string";
	if (section_read(section, err,
		JS_FIELD("type", &field->type,
		    .choices = JS_CHOICES("string", "str", "int", "float", "bool", "enum", "path", "url", "csv")),
		JS_FIELD("required", &field->required), JS_FIELD("secret", &field->secret),
		JS_FIELD("credential", &field->credential), JS_FIELD("default", &field->fallback),
		JS_FIELD("choices", &field->choices, .shape = JS_STRINGS),
		JS_FIELD("env", &field->env, .shape = JS_STRINGS), SECTION_TEXT("description"),
		SECTION_TEXT("description_zh")) < 0)
		return -1;
	if (js_is(field->fallback, json_type_array) || js_is(field->fallback, json_type_object) ||
	    streq(js_as_text(field->fallback), ""))
		field->fallback = NULL;
	if (field->secret && field->fallback != NULL)
		return section_fault(section, "default", err, "is not allowed for a secret");
	if (streq(field->type, "enum") && js_count(field->choices) == 0)
		return section_fault(section, "choices", err, "is required for an enum");

	auto_json json_object *usable = js_is(field->fallback, json_type_string)
	    ? manifest_field_convert(field, field->fallback, err)
	    : js_object();
	if (usable == NULL)
		return section_fault(section, "default", err, "is not of the field's type, %s", field->type);
	return check_variable_names(section, "env", err);
}

int
manifest_read_config(struct section *section, struct abx_error *err)
{
	struct manifest *manifest = section->manifest;
	struct section fields = section_enter(section, "fields");

	if (section_read(section, err, SECTION_TREE("fields", JS_OBJECT)) < 0)
		return -1;
	manifest->fields = xalloc(js_count(fields.table) * sizeof(*manifest->fields));
	js_foreach_member (member, fields.table) {
		struct config_field *field = &manifest->fields[manifest->field_count++];
		struct section own = section_enter(&fields, member.key);

		field->key = member.key;
		if (check_field_key(&fields, member.key, err) < 0 || read_field(&own, field, err) < 0)
			return -1;
	}
	return 0;
}

int
manifest_read_auth(struct section *section, struct abx_error *err)
{
	struct manifest *manifest = section->manifest;
	json_object *fields = js_get(js_get(manifest->tree, "config"), "fields");

	if (section_read(section, err, JS_FIELD("any_of", &manifest->auth_any_of, .shape = JS_ARRAY)) < 0)
		return -1;
	js_foreach (group, manifest->auth_any_of) {
		if (!js_is(group, json_type_array))
			return section_fault(section, "any_of", err, "must be an array of arrays of keys");
		js_foreach (item, group) {
			const char *key = js_as_string(item);

			if (key == NULL || (!js_has(fields, key) && list_index(inheritable, key) < 0))
				return section_fault(
				    section, "any_of", err, "holds %s, which is no field", js_as_text(item));
		}
	}
	return 0;
}
