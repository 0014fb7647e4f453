#include "cli/install/consent.h"

#include "cli/install/source.h"
#include "cli/settings/settings.h"
#include "engine/store/catalog.h"
#include "engine/store/digest.h"

static bool
adds_to(json_object *old, json_object *new)
{
	js_foreach (item, new)
		if (!js_contains(old, js_as_text(item)))
			return true;
	return false;
}

/* A field may be filled from any variable that it names, an unrelated secret too. */
static json_object *
aliases_of(const struct manifest *manifest)
{
	json_object *aliases = js_array();

	for (size_t i = 0; i < manifest->field_count; i++)
		js_foreach (alias, manifest->fields[i].env)
			js_append(aliases, js_ref(alias));
	return aliases;
}

/* Where a provider of the kind rest sends its key, or what one of the kind exec runs on this machine. */
static json_object *
target_of(const struct manifest *manifest)
{
	return manifest->command != NULL ? manifest->command : js_get(manifest->tree, "endpoint");
}

/* The installed manifest tells what a receipt has no place for, as long as it is the one that was agreed to. */
static struct manifest *
agreed_manifest(const char *id, json_object *receipt)
{
	struct abx_error ignored;
	auto_plugin struct plugin *plugin = catalog_get(id, &ignored);
	struct digest digest;

	if (plugin == NULL || digest_file(plugin->manifest_path, &digest, &ignored) < 0 ||
	    !streq(digest.hex, source_text(receipt, "manifest_sha256")))
		return NULL;
	return manifest_load(plugin->root, &ignored);
}

json_object *
consent_changes(const struct manifest *manifest, json_object *receipt)
{
	const char *const *aspects = JS_CHOICES("runtime", "security", "features", "inherit", "fields", "commands",
	    "operation_contract_version", "operations", "workflow_inputs", "startup_modes");
	struct abx_error ignored;
	auto_json json_object *installed = catalog_receipt(manifest->id, &ignored);

	if (installed == NULL)
		return NULL;

	auto_manifest struct manifest *agreed = agreed_manifest(manifest->id, installed);
	auto_json json_object *old_aliases = agreed != NULL ? aliases_of(agreed) : NULL,
			      *aliases = aliases_of(manifest);
	json_object *changes = js_array();
	for (const char *const *aspect = aspects; *aspect != NULL; aspect++) {
		json_object *old = js_get(js_get(installed, "consented"), *aspect);
		json_object *new = js_get(js_get(receipt, "consented"), *aspect);

		if ((streq(*aspect, "inherit") ? adds_to(old, new) : !json_object_equal(old, new)) ||
		    (streq(*aspect, "fields") && adds_to(old_aliases, aliases)) ||
		    (streq(*aspect, "runtime") && agreed != NULL &&
			!json_object_equal(target_of(agreed), target_of(manifest))))
			js_append(changes, js_string(*aspect));
	}
	return changes;
}

static void
add_word(struct buf *text, const char *word)
{
	buf_printf(text, "%s%s", text->len > 0 ? " " : "", word);
}

/* The items of a list, or one member of each, between blanks.  One that could pass for another is quoted. */
static json_object *
joined(json_object *list, const char *member)
{
	auto_buf struct buf text = { 0 };

	js_foreach (item, list) {
		json_object *value = member != NULL ? js_get(item, member) : item;
		const char *word = js_as_text(value), *quoted = js_print(value, NULL);

		add_word(&text, strpbrk(quoted, " \\") != NULL ? quoted : word);
	}
	return js_string(buf_text(&text));
}

json_object *
consent_words(json_object *list)
{
	return joined(list, NULL);
}

static void
add_variable(struct buf *text, const char *provider, const char *key)
{
	auto_free char *name = settings_variable(provider, key);

	add_word(text, name);
}

static json_object *
variables_of(const struct manifest *manifest)
{
	auto_json json_object *aliases = aliases_of(manifest);
	auto_buf struct buf text = { 0 };

	js_foreach (alias, aliases)
		add_word(&text, js_as_string(alias));
	for (size_t i = 0; i < manifest->field_count; i++)
		add_variable(&text, manifest->id, manifest->fields[i].key);
	js_foreach (key, manifest->inherit) {
		add_variable(&text, manifest->id, js_as_string(key));
		add_variable(&text, NULL, js_as_string(key));
	}
	return js_string(buf_text(&text));
}

static json_object *
options_of(const struct manifest *manifest)
{
	auto_buf struct buf text = { 0 };

	for (size_t i = 0; i < manifest->field_count; i++) {
		add_word(&text, manifest->fields[i].key);
		buf_add_text(&text, manifest->fields[i].secret ? "(secret)" : "");
	}
	return js_string(buf_text(&text));
}

json_object *
consent_facts(const struct manifest *manifest, json_object *receipt, json_object *changes)
{
	json_object *consent = js_get(receipt, "consented"), *security = js_get(consent, "security");
	json_object *source = js_get(receipt, "source");
	auto_json json_object *extensions = epp_capability_names(manifest->capabilities & EPP_EXTENSIONS);
	auto_free char *origin = source_describe(source);

	return js_object(JS_STR("Provider", manifest->id), JS_STR("Version", manifest->version),
	    JS_STR("Source", origin), JS_REF("Commit", js_get(source, "commit")),
	    JS_REF("Trust", js_get(receipt, "trust")), JS_REF("Digest", js_get(receipt, "tree_sha256")),
	    JS_OWN("Runs", joined(manifest->command != NULL ? manifest->command : js_get(consent, "runtime"), NULL)),
	    JS_REF("Endpoint", js_get(manifest->tree, "endpoint")),
	    JS_OWN("Features", joined(js_get(consent, "features"), NULL)),
	    JS_OWN("Extensions", joined(extensions, NULL)),
	    JS_OWN("Commands", joined(js_get(consent, "commands"), "id")), JS_OWN("Options", options_of(manifest)),
	    JS_OWN("Inherits", joined(js_get(consent, "inherit"), NULL)),
	    JS_OWN("Reads variables", variables_of(manifest)),
	    JS_OWN("Gets variables", joined(manifest->env_passthrough, NULL)),
	    JS_OWN("Declared network", joined(js_get(security, "network"), NULL)),
	    JS_OWN("Declared files", joined(js_get(security, "filesystem"), NULL)),
	    JS_REF("Starts processes", js_get(security, "spawns_processes")), JS_OWN("Changed", joined(changes, NULL)));
}
