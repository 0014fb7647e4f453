#include "cli/install/receipt.h"

#include <fcntl.h>

#include "cli/install/source.h"
#include "engine/store/digest.h"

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

/* The other tools know no command by architecture, and record the common one. */
static json_object *
runtime_of(const struct manifest *manifest)
{
	json_object *common = js_get(js_get(manifest->tree, "runtime"), "command");
	const char *base_url = source_text(js_get(manifest->tree, "endpoint"), "base_url");

	if (streq(manifest->kind, "exec"))
		return js_ref(common != NULL ? common : manifest->command);
	return js_strings(JS_CHOICES(manifest->kind, manifest->entry != NULL ? manifest->entry : base_url));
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

/* The other tools give what comes from a registry the trust "local". */
static const char *
trust_of(json_object *source)
{
	if (source_is(source, "git") || source_is(source, "archive"))
		return source_is_pinned(source) ? "pinned" : "unpinned";
	return source_is(source, "link") ? "link" : "local";
}

json_object *
receipt_new(const struct manifest *manifest, const char *root, json_object *source, struct abx_error *err)
{
	auto_free char *manifest_path = xformat("%s/" MANIFEST_NAME, root);
	auto_free char *now = xformat("%.19sZ", iso_time_format(wall_ms()).text);
	struct digest tree = { "" }, manifest_digest;

	if (digest_file(manifest_path, &manifest_digest, err) < 0 ||
	    (!source_is(source, "link") && digest_tree(root, &tree, err) < 0))
		return NULL;
	return js_object(JS_INT("receipt_version", RECEIPT_VERSION), JS_STR("id", manifest->id),
	    JS_STR("version", manifest->version), JS_REF("source", source), JS_STR("tree_sha256", tree.hex),
	    JS_STR("manifest_sha256", manifest_digest.hex), JS_STR("trust", trust_of(source)),
	    JS_OWN("consented", consent_of(manifest)), JS_STR("installed_at", now),
	    JS_OWN("installed_by", js_object(JS_STR("name", PACKAGE_NAME), JS_STR("version", PACKAGE_VERSION))));
}

int
receipt_write(json_object *receipt, const char *folder, struct abx_error *err)
{
	auto_json json_object *sorted = js_sorted(receipt);
	auto_free char *text = xformat("%s\n", js_print_pretty(sorted)), *path = xformat("%s/" RECEIPT_NAME, folder);

	if (write_file_at(AT_FDCWD, path, O_CREAT | O_EXCL, 0600, text) < 0)
		return error_errno(err, ABX_INSTALL, "cannot write %s", path);
	return 0;
}
