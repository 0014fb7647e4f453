/* abx provider list and install.  Neither needs the engine. */
#include <sys/stat.h>

#include "cli/cmd.h"
#include "cli/connection.h"
#include "cli/output.h"
#include "cli/receipt.h"
#include "cli/store.h"
#include "engine/digest.h"
#include "engine/home.h"
#include "engine/sdk_entry.h"
#include "epp/text.h"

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

static int
handle_list(struct invocation *, struct abx_error *err)
{
	auto_json json_object *providers = catalog_describe();
	auto_json json_object *rows = js_array();
	auto_free char *chosen = connection_default_provider(err);

	if (chosen == NULL)
		return -1;
	js_foreach (provider, providers) {
		const char *id = js_as_string(js_get(provider, "id")), *fault = js_as_string(js_get(provider, "error"));

		if (fault != NULL)
			output_notice("%s cannot be used: %s", id, fault);
		js_append(rows,
		    js_object(JS_STR("ID", id), JS_REF("Name", js_get(provider, "name")),
			JS_REF("Version", js_get(provider, "version")), JS_REF("Kind", js_get(provider, "kind")),
			JS_REF("Trust", js_get(provider, "trust")),
			JS_OWN("Features", grouped_features(js_get(provider, "features"))),
			JS_STR("Default", streq(id, chosen) ? "yes" : "")));
	}
	output_table(rows);
	return 0;
}

static int
install(const struct invocation *inv, const char *root, const struct manifest *manifest, struct abx_error *err)
{
	bool link = flag_given(inv, "link"), force = flag_given(inv, "force");
	auto_strv struct strv paths = { 0 };
	auto_json json_object *receipt = NULL;

	if (store_check_id(manifest->id, force, err) < 0 || (!link && store_check_tree(root, &paths, err) < 0) ||
	    (receipt = receipt_new(manifest, root, link, err)) == NULL)
		return -1;

	auto_json json_object *facts = receipt_facts(receipt, manifest);
	auto_free char *question = xformat("Install %s, which will run with all your rights?", manifest->id);
	if (!output.quiet)
		output_facts(facts);
	if ((!flag_given(inv, "yes") && output_confirm(question, err) < 0) ||
	    store_install(receipt, root, &paths, force, err) < 0)
		return -1;

	auto_json json_object *result = js_object(JS_STR("id", manifest->id), JS_STR("version", manifest->version),
	    JS_REF("trust", js_get(receipt, "trust")), JS_NULL("commit"),
	    JS_REF("tree_sha256", js_get(receipt, "tree_sha256")));
	output_success(result, "Installed %s %s", manifest->id, manifest->version);
	return 0;
}

/* A built-in is trusted as abx is, so there is nothing to ask. */
static int
install_builtin(const struct invocation *inv, const char *id, struct abx_error *err)
{
	auto_free char *receipt_path = home_path("providers/%s/" RECEIPT_NAME, id);
	auto_plugin struct plugin *plugin = catalog_get(id, err);

	if (plugin == NULL)
		return -1;
	if (store_is_reserved(id)) {
		error_set(err, ABX_INSTALL, "the Python SDK never sends %s to the engine", id);
		return error_suggest(err, "It is built in, and abx uses it without being installed.");
	}
	if (access(receipt_path, F_OK) == 0 && !sdk_entry_exists(id) && !flag_given(inv, "force"))
		return error_set(
		    err, ABX_CONFLICT, "another provider is installed as %s, which the Python SDK uses", id);
	if (sdk_entry_write(plugin->manifest, err) < 0)
		return -1;

	auto_json json_object *result = js_object(JS_STR("id", id), JS_STR("version", plugin->manifest->version),
	    JS_STR("trust", plugin->trust), JS_NULL("commit"), JS_STR("tree_sha256", ""));
	output_success(result, "The Python SDK can now use the built-in provider %s", id);
	return 0;
}

static int
install_folder(const struct invocation *inv, struct abx_error *err)
{
	auto_free char *root = realpath(operand(inv, 0), NULL);
	struct stat st;

	if (root == NULL || stat(root, &st) < 0 || !S_ISDIR(st.st_mode)) {
		error_set(err, ABX_INSTALL, "cannot install %s: %s", operand(inv, 0),
		    strerror(root == NULL ? errno : ENOTDIR));
		return error_suggest(
		    err, "Name a local folder that holds an " MANIFEST_NAME ", or a built-in provider.");
	}
	if (!utf8_valid(root, strlen(root)))
		return error_set(err, ABX_INSTALL, "the path %s is not UTF-8", root);

	struct manifest *manifest = manifest_load(root, err);
	int status = manifest == NULL ? -1 : install(inv, root, manifest, err);
	manifest_free(manifest);
	return status;
}

static int
handle_install(struct invocation *inv, struct abx_error *err)
{
	return catalog_is_builtin(operand(inv, 0)) ? install_builtin(inv, operand(inv, 0), err)
						   : install_folder(inv, err);
}

static const struct command provider_list = { "list", "List the providers", .handler = handle_list };

static const struct command provider_install = {
	.name = "install",
	.summary = "Install a provider from a folder, or offer a built-in to the Python SDK",
	.details = "A provider is a program that runs as you, outside any sandbox. Install only what you trust.",
	OPERANDS("DIR|BUILT-IN", 1),
	.flags = FLAGS(FLAG("link", .help = "Use the folder where it is, unchecked, instead of a copy"),
	    FLAG("force", .help = "Replace an installed provider; its data is kept"), YES_FLAG),
	.handler = handle_install,
};

const struct command cmd_provider = {
	.name = "provider",
	.summary = "Manage providers and the engine",
	.subcommands = SUBCOMMANDS(&provider_list, &provider_install, &cmd_management, &cmd_management_run,
	    &cmd_provider_config, &cmd_provider_doctor, &cmd_engine),
};
