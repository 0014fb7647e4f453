#include "cli/receipt.h"

#include "engine/digest.h"

static json_object *
sorted_strings(json_object *array)
{
	auto_strv struct strv texts = { 0 };

	js_foreach (item, array)
		strv_push(&texts, xstrdup(js_as_text(item)));
	strv_sort(&texts);
	return js_strings((const char *const *)texts.items);
}

static json_object *
list_or_empty(json_object *table, const char *key)
{
	return js_has(table, key) ? js_ref(js_get(table, key)) : js_array();
}

static json_object *
runtime_of(const struct manifest *manifest)
{
	const char *entry = js_as_string(js_get(js_get(manifest->tree, "runtime"), "entry"));
	const char *base_url = js_as_string(js_get(js_get(manifest->tree, "endpoint"), "base_url"));
	const char *detail = streq(manifest->kind, "node") ? entry : base_url;

	if (streq(manifest->kind, "exec"))
		return js_ref(manifest->command);
	return js_strings(JS_CHOICES(manifest->kind, detail != NULL ? detail : ""));
}

static json_object *
consent_of(const struct manifest *manifest)
{
	json_object *tree = manifest->tree, *security = js_get(tree, "security"), *workflow = js_get(tree, "workflow");
	json_object *spawns = js_get(security, "spawns_processes");
	auto_json json_object *keys = js_array();

	for (size_t i = 0; i < manifest->field_count; i++)
		js_append(keys, js_string(manifest->fields[i].key));

	json_object *consent = js_object(JS_OWN("runtime", runtime_of(manifest)),
	    JS_OWN("security",
		js_object(JS_OWN("network", list_or_empty(security, "network")),
		    JS_OWN("filesystem", list_or_empty(security, "filesystem")),
		    JS_OWN("env_passthrough", list_or_empty(security, "env_passthrough")),
		    JS_OWN("spawns_processes", spawns != NULL ? js_ref(spawns) : js_bool(false)))),
	    JS_OWN("features", sorted_strings(js_get(js_get(tree, "features"), "supported"))),
	    JS_OWN("inherit", sorted_strings(manifest->inherit)), JS_OWN("fields", sorted_strings(keys)),
	    JS_OWN("commands", manifest->descriptors != NULL ? js_ref(manifest->descriptors) : js_array()));
	if (manifest->operations != NULL)
		js_set(consent, JS_INT("operation_contract_version", EPP_CONTRACT_VERSION),
		    JS_OWN("operations",
			js_object(JS_OWN("cli", sorted_strings(js_get(manifest->operations, "cli"))),
			    JS_OWN("python", sorted_strings(js_get(manifest->operations, "python"))))),
		    JS_OWN("workflow_inputs", sorted_strings(js_get(workflow, "inputs"))),
		    JS_OWN("startup_modes", sorted_strings(js_get(workflow, "startups"))));
	return consent;
}

json_object *
receipt_new(const struct manifest *manifest, const char *root, bool link, struct abx_error *err)
{
	auto_free char *manifest_path = xformat("%s/" MANIFEST_NAME, root);
	auto_free char *now = xformat("%.19sZ", iso_time_format(wall_ms()).text);
	const char *trust = link ? "link" : "local";
	struct digest tree = { "" }, manifest_digest;

	if (digest_file(manifest_path, &manifest_digest, err) < 0 || (!link && digest_tree(root, &tree, err) < 0))
		return NULL;
	return js_object(JS_INT("receipt_version", RECEIPT_VERSION), JS_STR("id", manifest->id),
	    JS_STR("version", manifest->version),
	    JS_OWN("source", js_object(JS_STR("type", trust), JS_STR("path", root))), JS_STR("tree_sha256", tree.hex),
	    JS_STR("manifest_sha256", manifest_digest.hex), JS_STR("trust", trust),
	    JS_OWN("consented", consent_of(manifest)), JS_STR("installed_at", now),
	    JS_OWN("installed_by", js_object(JS_STR("name", PACKAGE_NAME), JS_STR("version", PACKAGE_VERSION))));
}

/* The items of a list, or one member of each, between blanks. */
static json_object *
joined(json_object *list, const char *member)
{
	auto_buf struct buf text = { 0 };

	js_foreach (item, list)
		buf_printf(
		    &text, "%s%s", item_index > 0 ? " " : "", js_as_text(member != NULL ? js_get(item, member) : item));
	return js_string(buf_text(&text));
}

json_object *
receipt_facts(json_object *receipt, const struct manifest *manifest)
{
	json_object *consent = js_get(receipt, "consented"), *security = js_get(consent, "security");
	auto_json json_object *aliases = js_array();

	/* A field may be filled from any variable that it names, an unrelated secret too. */
	for (size_t i = 0; i < manifest->field_count; i++)
		js_foreach (alias, manifest->fields[i].env)
			js_append(aliases, js_ref(alias));
	js_foreach (name, manifest->env_passthrough)
		js_append(aliases, js_ref(name));
	return js_object(JS_STR("Provider", manifest->id), JS_STR("Version", manifest->version),
	    JS_REF("Source", js_get(js_get(receipt, "source"), "path")), JS_REF("Trust", js_get(receipt, "trust")),
	    JS_REF("Digest", js_get(receipt, "tree_sha256")), JS_OWN("Runs", joined(js_get(consent, "runtime"), NULL)),
	    JS_OWN("Features", joined(js_get(consent, "features"), NULL)),
	    JS_OWN("Commands", joined(js_get(consent, "commands"), "id")),
	    JS_OWN("Options", joined(js_get(consent, "fields"), NULL)),
	    JS_OWN("Inherits", joined(js_get(consent, "inherit"), NULL)),
	    JS_OWN("Reads variables", joined(aliases, NULL)),
	    JS_OWN("Declared network", joined(js_get(security, "network"), NULL)),
	    JS_OWN("Declared files", joined(js_get(security, "filesystem"), NULL)),
	    JS_REF("Starts processes", js_get(security, "spawns_processes")));
}
