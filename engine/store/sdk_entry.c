#include "engine/store/sdk_entry.h"

#include <fcntl.h>

#include "engine/home.h"
#include "engine/store/digest.h"
#include "epp/tree.h"

#define ENTRY_FILE_MAX MIB
#define MARK "for_builtin"

static json_object *
members_of(json_object *table, const char *const *keys)
{
	json_object *chosen = js_object();

	for (; *keys != NULL; keys++)
		js_set(chosen, JS_OPTIONAL(JS_REF(*keys, js_get(table, *keys))));
	return chosen;
}

/* The SDK knows running code as operations, which an exec manifest may hold only as extensions. */
static json_object *
operations_of(const struct manifest *builtin)
{
	auto_json json_object *extensions = epp_capability_names(builtin->capabilities & EPP_EXTENSIONS);
	auto_json json_object *names = js_array();

	js_foreach (name, js_get(builtin->operations, "python"))
		js_append(names, js_ref(name));
	js_foreach (name, extensions)
		if (has_prefix(js_as_string(name), "code.") && epp_operation_known(js_as_string(name)))
			js_append(names, js_ref(name));
	return js_object(JS_REF("cli", names), JS_REF("python", names));
}

/* The SDK refuses a reserved variable even in a built-in's entry. */
static json_object *
unreserved(json_object *variables)
{
	json_object *kept = variables != NULL ? js_array() : NULL;

	js_foreach (name, variables)
		if (manifest_reserved_prefix(js_as_string(name)) == NULL)
			js_append(kept, js_ref(name));
	return kept;
}

/* Defaults and requirements are left to the engine: the SDK would send a default as if the user had chosen it. */
static json_object *
fields_of(const struct manifest *builtin)
{
	json_object *fields = js_object();

	js_foreach_member (field, js_get(js_get(builtin->tree, "config"), "fields")) {
		json_object *entry =
		    members_of(field.value, JS_CHOICES("type", "secret", "choices", "description", "description_zh"));

		js_set(entry, JS_OPTIONAL(JS_OWN("env", unreserved(js_get(field.value, "env")))));
		js_set(fields, JS_OWN(field.key, entry));
	}
	return fields;
}

/* The SDK refuses a manifest with the feature code.interpret. */
static json_object *
manifest_of(const struct manifest *builtin)
{
	json_object *tree = builtin->tree;

	return js_object(JS_INT("manifest_version", 1), JS_INT("operation_contract_version", EPP_CONTRACT_VERSION),
	    JS_REF("provider", js_get(tree, "provider")),
	    JS_OWN("runtime", js_object(JS_STR("kind", "node"), JS_STR("entry", "none.mjs"))),
	    JS_OWN("features",
		js_object(JS_OWN("supported", epp_capability_names(builtin->capabilities & EPP_FEATURES & ~EPP_CODE)))),
	    JS_OWN("operations", operations_of(builtin)),
	    JS_OWN("workflow",
		js_has(tree, "workflow") ? members_of(js_get(tree, "workflow"), JS_CHOICES("inputs", "startups"))
					 : js_object(JS_OWN("inputs", js_array()), JS_OWN("startups", js_array()))),
	    JS_OPTIONAL(JS_REF("core", js_get(tree, "core"))),
	    JS_OWN("config", js_object(JS_OWN("fields", fields_of(builtin)))));
}

/* A link to its own folder: the SDK then checks no digest, so the two files can be replaced one at a time. */
static json_object *
receipt_of(const struct manifest *builtin, const char *folder)
{
	return js_object(JS_OWN("consented", js_object(JS_OPTIONAL(JS_REF("inherit", builtin->inherit)))),
	    JS_BOOL(MARK, true), JS_STR("id", builtin->id), JS_INT("receipt_version", RECEIPT_VERSION),
	    JS_OWN("source", js_object(JS_STR("path", folder), JS_STR("type", "link"))), JS_STR("tree_sha256", ""),
	    JS_STR("trust", "link"), JS_STR("version", builtin->version));
}

static int
put_file(int dir, const char *name, const char *text)
{
	auto_free char *old = read_file_at(dir, name, ENTRY_FILE_MAX, NULL);

	return old != NULL && streq(old, text) ? 0 : draft_write(dir, name, 0600, text);
}

int
sdk_entry_write(const struct manifest *builtin, struct abx_error *err)
{
	auto_free char *folder = home_path("providers/%s", builtin->id);
	auto_json json_object *manifest = manifest_of(builtin), *receipt = receipt_of(builtin, folder);
	auto_free char *receipt_text = xformat("%s\n", js_print_pretty(receipt));
	auto_buf struct buf manifest_text = { 0 };

	buf_add_text(&manifest_text, "# Written by abx for the Python SDK. Changes are lost when the engine starts.\n");
	manifest_print(&manifest_text, "", manifest);

	auto_fd int dir = tree_make(AT_FDCWD, folder, 0700) < 0 ? -1 : open(folder, O_PATH | O_CLOEXEC);
	if (dir < 0 || put_file(dir, MANIFEST_NAME, buf_text(&manifest_text)) < 0 ||
	    put_file(dir, RECEIPT_NAME, receipt_text) < 0)
		return error_errno(err, ABX_INSTALL, "cannot write to %s", folder);
	return 0;
}

bool
sdk_entry_exists(const char *id)
{
	struct abx_error ignored;
	auto_json json_object *receipt = catalog_receipt(id, &ignored);

	return js_has(receipt, MARK);
}

bool
sdk_entry_is_foreign(const char *id)
{
	auto_free char *receipt_path = home_path("providers/%s/" RECEIPT_NAME, id);

	return manifest_is_builtin(id) && access(receipt_path, F_OK) == 0 && !sdk_entry_exists(id);
}

int
sdk_entry_refresh_all(struct abx_error *err)
{
	auto_free char *store = home_path("providers");
	auto_strv struct strv ids = { 0 };
	int status = 0;

	/* A store that is missing holds no entries. */
	strv_list_folder(&ids, AT_FDCWD, store);
	for (size_t i = 0; i < ids.count; i++) {
		if (!manifest_is_builtin(ids.items[i]) || !sdk_entry_exists(ids.items[i]))
			continue;

		auto_plugin struct plugin *plugin = catalog_get(ids.items[i], err);
		if (plugin == NULL || sdk_entry_write(plugin->manifest, err) < 0)
			status = -1;
	}
	return status;
}
