#include "engine/manifest.h"

#include <ctype.h>
#include <fcntl.h>
#include <strings.h>

#include "engine/descriptor.h"
#include "engine/toml.h"
#include "engine/version.h"

#define MANIFEST_MAX (256 * KIB)
#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"

bool
manifest_id_valid(const char *id)
{
	size_t len = strlen(id);

	return len >= 2 && len <= 40 && islower((unsigned char)id[0]) && strspn(id, LOWER DIGITS "-") == len &&
	    id[len - 1] != '-' && strstr(id, "--") == NULL;
}

static int
read_provider(struct manifest *manifest, json_object *table, struct abx_error *err)
{
	if (js_read(table, err, JS_FIELD("id", &manifest->id, .required = true),
		JS_FIELD("version", &manifest->version, .required = true), JS_FIELD("name", &manifest->name)) < 0)
		return -1;
	if (!manifest_id_valid(manifest->id))
		return error_set(err, ABX_BAD_VALUE,
		    "\"id\" must be 2 to 40 lower-case letters, digits and single hyphens, and start with a letter");
	if (!version_valid(manifest->version))
		return error_set(err, ABX_BAD_VALUE, "\"version\" must look like 1.2.3");
	if (!is_set(manifest->name))
		manifest->name = manifest->id;
	return 0;
}

static bool
climbs_out(const char *path)
{
	int depth = 0;

	for (; *path != '\0' && depth >= 0; path += strspn(path, "/")) {
		size_t len = strcspn(path, "/");

		if (len == 2 && has_prefix(path, ".."))
			depth--;
		else if (len != 1 || path[0] != '.')
			depth++;
		path += len;
	}
	return depth < 0;
}

static int
read_runtime(struct manifest *manifest, json_object *table, struct abx_error *err)
{
	manifest->startup_timeout_ms = 10000;
	manifest->call_timeout_ms = 60000;
	if (js_read(table, err,
		JS_FIELD("kind", &manifest->kind, .required = true, .choices = JS_CHOICES("exec", "rest", "node")),
		JS_FIELD("command", &manifest->command, .shape = JS_STRINGS),
		JS_FIELD("startup_timeout_ms", &manifest->startup_timeout_ms, .min = 100, .max = 3600000),
		JS_FIELD("call_timeout_ms", &manifest->call_timeout_ms, .min = 100, .max = 3600000)) < 0)
		return -1;
	if (streq(manifest->kind, "exec") && !is_set(js_as_string(js_at(manifest->command, 0))))
		return error_set(err, ABX_BAD_VALUE, "\"command\" must name a program");
	js_foreach (item, manifest->command) {
		const char *word = js_as_string(item);

		if ((item_index == 0 || has_prefix(word, "./")) && climbs_out(word))
			return error_set(err, ABX_BAD_VALUE, "\"command\" leaves the provider's folder with %s", word);
	}
	return 0;
}

static int
read_compat(struct manifest *manifest, json_object *table, struct abx_error *err)
{
	const char *spoken = streq(manifest->kind, "exec") ? EPP_PROTOCOL
	    : streq(manifest->kind, "rest")                ? "e2b-rest/1"
							   : "node/1";
	const char *protocol = spoken, *wanted;
	json_object *requirements = NULL;

	if (js_read(table, err, JS_FIELD("protocol", &protocol),
		JS_FIELD("requires", &requirements, .shape = JS_STRING_MAP)) < 0)
		return -1;
	if (!streq(protocol, spoken))
		return error_set(
		    err, ABX_VERSION, "\"protocol\" is %s, but abx speaks %s to this kind", protocol, spoken);
	if ((wanted = js_as_string(js_get(requirements, "cli"))) == NULL)
		return 0;

	int verdict = version_satisfies(PACKAGE_VERSION, wanted);
	if (verdict < 0)
		return error_set(err, ABX_BAD_VALUE, "\"requires.cli\" must look like >=0.3");
	return verdict ? 0 : error_set(err, ABX_VERSION, "it needs abx %s, and this is " PACKAGE_VERSION, wanted);
}

static int
read_features(struct manifest *manifest, json_object *table, struct abx_error *err)
{
	auto_json json_object *known = epp_capability_names(EPP_FEATURES);
	json_object *names = NULL;

	if (js_read(table, err, JS_FIELD("supported", &names, .shape = JS_STRINGS)) < 0)
		return -1;
	js_foreach (name, names)
		if (!js_contains(known, js_as_string(name)))
			return error_set(
			    err, ABX_BAD_VALUE, "\"supported\" holds the unknown feature \"%s\"", js_as_string(name));
	manifest->capabilities |= epp_capabilities_from_names(names);
	return 0;
}

/* An unknown extension is one from a later release, and goes unused. */
static int
read_extensions(struct manifest *manifest, json_object *table, struct abx_error *err)
{
	json_object *names = NULL;

	if (js_read(table, err, JS_FIELD("supported", &names, .shape = JS_STRINGS)) < 0)
		return -1;
	manifest->capabilities |= epp_capabilities_from_names(names) & EPP_EXTENSIONS;
	return 0;
}

static int
read_operations(struct manifest *manifest, json_object *table, struct abx_error *err)
{
	json_object *list;

	if (table == NULL)
		return 0;
	if (js_read(table, err, JS_FIELD("cli", &list, .required = true, .shape = JS_STRINGS),
		JS_FIELD("python", &list, .required = true, .shape = JS_STRINGS)) < 0)
		return -1;
	js_foreach_member (consumer, table) {
		if (list_index(JS_CHOICES("cli", "python"), consumer.key) < 0)
			return error_set(err, ABX_BAD_VALUE, "\"%s\" is neither cli nor python", consumer.key);
		js_foreach (name, consumer.value)
			if (!epp_operation_known(js_as_string(name)))
				return error_set(err, ABX_BAD_VALUE, "\"%s\" holds the unknown operation \"%s\"",
				    consumer.key, js_as_string(name));
	}
	manifest->operations = table;
	return 0;
}

static int
check_variable_names(const char *key, json_object *names, struct abx_error *err)
{
	js_foreach (item, names) {
		const char *name = js_as_string(item);

		if (!is_set(name) || isdigit((unsigned char)name[0]) ||
		    name[strspn(name, LOWER UPPER DIGITS "_")] != '\0')
			return error_set(
			    err, ABX_BAD_VALUE, "\"%s\" holds \"%s\", which is no variable's name", key, name);
		for (const char *const *prefix = JS_CHOICES("ABX_", "E2B_", "ALICLOUD_"); *prefix != NULL; prefix++)
			if (strncasecmp(name, *prefix, strlen(*prefix)) == 0)
				return error_set(
				    err, ABX_BAD_VALUE, "\"%s\" may not name %s: %s* is reserved", key, name, *prefix);
	}
	return 0;
}

static int
read_security(struct manifest *manifest, json_object *table, struct abx_error *err)
{
	json_object *list;
	bool flag;

	if (js_read(table, err, JS_FIELD("env_passthrough", &manifest->env_passthrough, .shape = JS_STRINGS),
		JS_FIELD("network", &list, .shape = JS_STRINGS),
		JS_FIELD(
		    "filesystem", &list, .shape = JS_STRINGS, .choices = JS_CHOICES("data_dir", "cwd", "home", "any")),
		JS_FIELD("spawns_processes", &flag)) < 0)
		return -1;
	return check_variable_names("env_passthrough", manifest->env_passthrough, err);
}

static int
read_core(struct manifest *manifest, json_object *table, struct abx_error *err)
{
	return js_read(table, err,
	    JS_FIELD("inherit", &manifest->inherit, .shape = JS_STRINGS,
		.choices = JS_CHOICES("sandbox_api_key", "sandbox_base_url", "sandbox_domain")));
}

static int
read_auth(struct manifest *manifest, json_object *table, struct abx_error *err)
{
	if (js_read(table, err, JS_FIELD("any_of", &manifest->auth_any_of, .shape = JS_ARRAY)) < 0)
		return -1;
	js_foreach (group, manifest->auth_any_of) {
		auto_json json_object *alone = js_object(JS_REF("any_of[]", group));
		json_object *keys;

		if (js_read(alone, err, JS_FIELD("any_of[]", &keys, .shape = JS_STRINGS)) < 0)
			return -1;
	}
	return 0;
}

static int
read_field(struct config_field *field, json_object *table, struct abx_error *err)
{
	if (!islower((unsigned char)field->key[0]) || field->key[strspn(field->key, LOWER DIGITS "_")] != '\0')
		return error_set(err, ABX_BAD_VALUE, "a key must be lower-case letters, digits and underscores");

	field->type = "string";
	if (js_read(table, err,
		JS_FIELD("type", &field->type,
		    .choices = JS_CHOICES("string", "str", "int", "float", "bool", "enum", "path", "url", "csv")),
		JS_FIELD("required", &field->required), JS_FIELD("secret", &field->secret),
		JS_FIELD("credential", &field->credential), JS_FIELD("default", &field->fallback),
		JS_FIELD("choices", &field->choices, .shape = JS_STRINGS),
		JS_FIELD("env", &field->env, .shape = JS_STRINGS)) < 0)
		return -1;
	if (js_is(field->fallback, json_type_array) || js_is(field->fallback, json_type_object) ||
	    streq(js_as_text(field->fallback), ""))
		field->fallback = NULL;
	if (field->secret && field->fallback != NULL)
		return error_set(err, ABX_BAD_VALUE, "a secret cannot have a default");
	if (streq(field->type, "enum") && js_count(field->choices) == 0)
		return error_set(err, ABX_BAD_VALUE, "an enum needs \"choices\"");
	return check_variable_names("env", field->env, err);
}

static int
read_config(struct manifest *manifest, json_object *table, struct abx_error *err)
{
	json_object *fields = NULL;

	if (js_read(table, err, JS_FIELD("fields", &fields, .shape = JS_OBJECT)) < 0)
		return -1;
	manifest->fields = xalloc(js_count(fields) * sizeof(*manifest->fields));
	js_foreach_member (member, fields) {
		struct config_field *field = &manifest->fields[manifest->field_count++];

		field->key = member.key;
		if (read_field(field, member.value, err) < 0)
			return error_wrap(err, "field %s", member.key);
	}
	return 0;
}

static int
read_tables(struct manifest *manifest, struct abx_error *err)
{
	static const struct {
		const char *name;
		int (*read)(struct manifest *, json_object *, struct abx_error *);
		bool required;
	} tables[] = {
		{ "provider", read_provider, true },
		{ "runtime", read_runtime, true },
		{ "compat", read_compat, false },
		{ "features", read_features, true },
		{ "extensions", read_extensions, false },
		{ "operations", read_operations, false },
		{ "security", read_security, false },
		{ "core", read_core, false },
		{ "auth", read_auth, false },
		{ "config", read_config, false },
		{ "commands", descriptor_read_all, false },
	};
	int64_t format, contract = EPP_CONTRACT_VERSION;

	if (js_read(manifest->tree, err, JS_FIELD("manifest_version", &format, .required = true),
		JS_FIELD("operation_contract_version", &contract)) < 0)
		return -1;
	if (format != 1 || contract != EPP_CONTRACT_VERSION)
		return error_set(err, ABX_BAD_VALUE, "\"%s\" must be 1",
		    format != 1 ? "manifest_version" : "operation_contract_version");

	for (size_t i = 0; i < countof(tables); i++) {
		json_object *table = js_get(manifest->tree, tables[i].name);

		if (table == NULL && tables[i].required)
			return error_set(err, ABX_BAD_VALUE, "[%s] is missing", tables[i].name);
		if (tables[i].read(manifest, table, err) < 0)
			return error_wrap(err, "[%s]", tables[i].name);
	}
	return 0;
}

struct manifest *
manifest_load(const char *root, struct abx_error *err)
{
	auto_free char *path = xformat("%s/" MANIFEST_NAME, root);
	size_t len;
	auto_free char *text = read_file_at(AT_FDCWD, path, MANIFEST_MAX, &len);
	char fault[256];

	if (text == NULL) {
		error_errno(err, ABX_MANIFEST, "cannot read %s", path);
		return NULL;
	}

	struct manifest *manifest = xalloc(sizeof(*manifest));
	manifest->tree = toml_parse(text, len, fault, sizeof(fault));
	if (manifest->tree == NULL)
		error_set(err, ABX_MANIFEST, "%s", fault);
	else if (read_tables(manifest, err) == 0)
		return manifest;
	error_recode(err, err->code == ABX_VERSION ? ABX_VERSION : ABX_MANIFEST, "%s", path);
	manifest_free(manifest);
	return NULL;
}

void
manifest_free(struct manifest *manifest)
{
	if (manifest == NULL)
		return;
	js_release(&manifest->tree);
	free(manifest->fields);
	free(manifest);
}

const struct config_field *
manifest_field(const struct manifest *manifest, const char *key)
{
	for (size_t i = 0; i < manifest->field_count; i++)
		if (streq(manifest->fields[i].key, key))
			return &manifest->fields[i];
	return NULL;
}

static json_object *
convert_choice(const struct config_field *field, const char *text, struct abx_error *err)
{
	auto_buf struct buf choices = { 0 };

	js_foreach (choice, field->choices) {
		if (strcasecmp(js_as_string(choice), text) == 0)
			return js_ref(choice);
		buf_printf(&choices, "%s%s", choice_index > 0 ? ", " : "", js_as_string(choice));
	}
	error_set(err, ABX_BAD_VALUE, "\"%s\" must be one of %s", field->key, buf_text(&choices));
	return NULL;
}

json_object *
manifest_field_convert(const struct config_field *field, json_object *value, struct abx_error *err)
{
	auto_json json_object *alone = js_object(JS_REF(field->key, value));
	auto_buf struct buf joined = { 0 };
	const char *text;
	int64_t whole;
	double real;
	bool flag;

	if (streq(field->type, "int"))
		return js_read_text(alone, err, JS_FIELD(field->key, &whole, .required = true)) < 0 ? NULL
												    : js_int(whole);
	if (streq(field->type, "float"))
		return js_read_text(alone, err, JS_FIELD(field->key, &real, .required = true)) < 0 ? NULL
												   : js_number(real);
	if (streq(field->type, "bool"))
		return js_read_text(alone, err, JS_FIELD(field->key, &flag, .required = true)) < 0 ? NULL
												   : js_bool(flag);
	if (streq(field->type, "csv") && js_is(value, json_type_array)) {
		js_foreach (item, value)
			buf_printf(&joined, "%s%s", item_index > 0 ? "," : "", js_as_text(item));
		return js_string(buf_text(&joined));
	}
	if (js_is(value, json_type_int))
		js_set(alone, JS_STR(field->key, js_as_text(value)));
	if (js_read(alone, err, JS_FIELD(field->key, &text, .required = true)) < 0)
		return NULL;
	return streq(field->type, "enum") ? convert_choice(field, text, err) : js_string(text);
}
