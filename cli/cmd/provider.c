/* abx provider list, info and default.  None needs the engine. */
#include "cli/cmd.h"
#include "cli/connection.h"
#include "cli/contract/cmd_test.h"
#include "cli/install/source.h"
#include "cli/output.h"
#include "cli/settings/layers.h"
#include "cli/settings/settings.h"
#include "cli/table.h"
#include "engine/store/sdk_entry.h"

/* "exec(run,stream) pty" from exec.run, exec.stream and pty. */
static json_object *
grouped_features(json_object *features)
{
	auto_json json_object *groups = js_object();
	auto_buf struct buf text = { 0 };

	js_foreach (item, features) {
		const char *name = js_as_string(item), *dot = strchrnul(name, '.');
		auto_free char *group = xcheck(strndup(name, dot - name));

		if (!js_has(groups, group))
			js_set(groups, JS_OWN(group, js_array()));
		if (*dot == '.')
			js_append(js_get(groups, group), js_string(dot + 1));
	}
	js_foreach_member (group, groups) {
		buf_printf(&text, "%s%s", text.len > 0 ? " " : "", group.key);
		js_foreach (part, group.value)
			buf_printf(&text, "%c%s", part_index == 0 ? '(' : ',', js_as_string(part));
		if (js_count(group.value) > 0)
			buf_add_text(&text, ")");
	}
	return js_string(buf_text(&text));
}

static void
tell_if_displaced(const char *id)
{
	if (sdk_entry_is_foreign(id))
		output_notice("the built-in %s serves in place of the plugin that is installed under that id; "
			      "`abx provider install %s` gives the Python SDK all of it",
		    id, id);
}

static int
handle_list(struct invocation *, struct abx_error *err)
{
	auto_json json_object *providers = catalog_describe();
	auto_json json_object *rows = js_array();
	auto_free char *chosen = connection_default_provider(err);

	if (chosen == NULL)
		return -1;
	js_foreach (provider, providers) {
		const char *id = js_as_string(js_get(provider, "id"));
		struct abx_error fault;
		auto_plugin struct plugin *intact = catalog_get_intact(id, &fault);

		tell_if_displaced(id);
		if (intact == NULL)
			output_notice("%s cannot be used: %s", id, fault.msg);
		js_append(rows,
		    js_object(JS_STR("ID", id), JS_REF("Name", js_get(provider, "name")),
			JS_REF("Version", js_get(provider, "version")), JS_REF("Kind", js_get(provider, "kind")),
			JS_REF("Trust", js_get(provider, "trust")),
			JS_OWN("Features", grouped_features(js_get(provider, "features"))),
			JS_STR("Default", streq(id, chosen) ? "yes" : ""),
			JS_OPTIONAL(JS_STR("error", intact == NULL && output.json ? fault.msg : NULL))));
	}
	table_print(rows, NULL);
	return 0;
}

static json_object *
describe_fields(const struct manifest *manifest)
{
	json_object *fields = js_array(), *tables = js_get(js_get(manifest->tree, "config"), "fields");

	for (const struct config_field *field = manifest->fields; field < manifest->fields + manifest->field_count;
	     field++)
		js_append(fields,
		    js_object(JS_STR("key", field->key),
			JS_STR("type", streq(field->type, "string") ? "str" : field->type),
			JS_BOOL("required", field->required), JS_BOOL("secret", field->secret),
			JS_REF("default", field->fallback), JS_OPTIONAL(JS_REF("choices", field->choices)),
			JS_OPTIONAL(JS_REF("env", field->env)),
			JS_STR("description", source_text(js_get(tables, field->key), "description"))));
	return fields;
}

static json_object *
or_empty(json_object *list)
{
	return list != NULL ? js_ref(list) : js_array();
}

static void
print_info(const struct plugin *plugin, json_object *info)
{
	auto_free char *origin = source_describe(js_get(plugin->receipt, "source"));
	auto_json json_object *record = js_object(JS_REF("ID", js_get(info, "id")),
	    JS_REF("Name", js_get(info, "name")), JS_REF("Version", js_get(info, "version")),
	    JS_REF("Description", js_get(js_get(plugin->manifest->tree, "provider"), "description")),
	    JS_REF("Kind", js_get(info, "kind")), JS_OWN("Features", grouped_features(js_get(info, "features"))),
	    JS_OWN("Extensions", grouped_features(js_get(info, "extensions"))),
	    JS_REF("Default", js_get(info, "default")), JS_STR("Trust", plugin->trust), JS_STR("Source", origin),
	    JS_REF("Commit", js_get(js_get(plugin->receipt, "source"), "commit")),
	    JS_STR("Digest", plugin->tree_sha256), JS_REF("Installed", js_get(plugin->receipt, "installed_at")),
	    JS_STR("Folder", plugin->root), JS_REF("Error", js_get(info, "error")));
	auto_json json_object *options = js_array();

	js_foreach (field, js_get(info, "config_fields"))
		js_append(options,
		    js_object(JS_REF("Option", js_get(field, "key")), JS_REF("Type", js_get(field, "type")),
			JS_REF("Default", js_get(field, "default")),
			JS_REF("Description", js_get(field, "description"))));
	output_record(record);
	if (js_count(options) > 0)
		putchar('\n');
	table_print(options, NULL);
}

static int
handle_info(struct invocation *inv, struct abx_error *err)
{
	auto_plugin struct plugin *plugin = catalog_get(operand(inv, 0), err);
	auto_free char *chosen = plugin != NULL ? connection_default_provider(err) : NULL;

	if (chosen == NULL)
		return -1;

	const struct manifest *manifest = plugin->manifest;
	json_object *workflow = js_get(manifest->tree, "workflow");
	auto_json json_object *info = js_object(JS_STR("id", manifest->id), JS_STR("name", manifest->name),
	    JS_STR("name_zh", source_text(js_get(manifest->tree, "provider"), "name_zh")),
	    JS_STR("version", manifest->version), JS_STR("kind", manifest->kind),
	    JS_OWN("features", epp_capability_names(manifest->capabilities & EPP_FEATURES)),
	    JS_OWN("extensions", epp_capability_names(manifest->capabilities & EPP_EXTENSIONS)),
	    JS_REF("operation_contract_version", js_get(manifest->tree, "operation_contract_version")),
	    JS_REF("operations", manifest->operations), JS_OWN("workflow_inputs", or_empty(js_get(workflow, "inputs"))),
	    JS_OWN("startup_modes", or_empty(js_get(workflow, "startups"))),
	    JS_OWN("config_fields", describe_fields(manifest)), JS_OWN("inherit", or_empty(manifest->inherit)),
	    JS_BOOL("default", streq(chosen, manifest->id)), JS_STR("trust", plugin->trust),
	    JS_REF("install", plugin->receipt), JS_STR("error", plugin_verify(plugin, err) < 0 ? err->msg : NULL));
	tell_if_displaced(manifest->id);
	if (output.json)
		output_json(info);
	else
		print_info(plugin, info);
	return 0;
}

static int
change_default(struct invocation *inv, struct abx_error *err)
{
	const char *id = operand(inv, 0);
	auto_plugin struct plugin *plugin = id != NULL ? catalog_get(id, err) : NULL;

	if (id != NULL && flag_given(inv, "unset")) {
		error_set(err, ABX_BAD_VALUE, "give an ID or --unset, not both");
		return invocation_misuse(inv, err);
	}
	if ((id != NULL && plugin == NULL) || settings_set_default_provider(id, err) < 0)
		return -1;
	layers_forget();
	return 0;
}

static int
handle_default(struct invocation *inv, struct abx_error *err)
{
	static const char *const sources[] = { [LAYER_NONE] = "builtin",
		[LAYER_ENVIRONMENT] = "env",
		[LAYER_PROJECT] = "dotenv",
		[LAYER_SECRETS] = "dotenv",
		[LAYER_CONFIG] = "config" };
	bool changes = operand(inv, 0) != NULL || flag_given(inv, "unset");
	auto_setting struct setting setting = { 0 };

	if ((changes && change_default(inv, err) < 0) || setting_resolve_core(&setting, "provider", err) < 0)
		return -1;

	const char *id = setting.value != NULL ? js_as_text(setting.value) : DEFAULT_PROVIDER;
	auto_json json_object *result = js_object(JS_STR("default", id), JS_STR("source", sources[setting.layer]));
	if (changes && setting.layer != LAYER_NONE && setting.layer != LAYER_CONFIG)
		output_notice(SETTINGS_CONFIG " was changed, but %s comes first", setting.origin);
	if (changes)
		output_success(result, "The default provider is %s", id);
	else if (output.json)
		output_json(result);
	else
		output_line("%s", id);
	return 0;
}

static const struct command provider_default = {
	.name = "default",
	.summary = "Show or set the provider that is used when none is named",
	.operands = "[ID]",
	.max_operands = 1,
	.flags = FLAGS(FLAG("unset", .help = "Go back to " DEFAULT_PROVIDER ", or with a key to " CLOUD_PROVIDER)),
	.handler = handle_default,
};

static const struct command provider_list = { "list", "List the providers", .handler = handle_list };
static const struct command provider_info = { "info", "Describe a provider", ID_OPERAND, .handler = handle_info };
static const struct command provider_show = { "show", "The same as info", ID_OPERAND, .handler = handle_info };

const struct command cmd_provider = {
	.name = "provider",
	.summary = "Manage providers and the engine",
	.subcommands = SUBCOMMANDS(&provider_list, &provider_info, &provider_show, &cmd_install, &cmd_update,
	    &cmd_uninstall, &provider_default, &cmd_management, &cmd_management_run, &cmd_provider_config,
	    &cmd_provider_doctor, &cmd_prepare, &cmd_new, &cmd_test, &cmd_engine),
};

const struct command cmd_plugin = {
	.name = "plugin",
	.summary = "Other names for provider install, list and uninstall",
	.subcommands = SUBCOMMANDS(&cmd_add, &provider_list, &cmd_remove),
};
