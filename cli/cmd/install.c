/* abx provider install, update and uninstall. */
#include "cli/cmd.h"
#include "cli/connection.h"
#include "cli/install/package.h"
#include "cli/install/plan.h"
#include "cli/install/source.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "cli/settings/settings.h"
#include "cli/table.h"
#include "engine/home.h"
#include "engine/store/digest.h"
#include "engine/store/sdk_entry.h"

/* The catalog's own release can be had again; any other plugin under a built-in's id may be its user's only copy. */
static bool
displaces_a_stranger(const char *id)
{
	struct abx_error damaged;
	auto_json json_object *receipt = catalog_receipt(id, &damaged);

	return sdk_entry_is_foreign(id) && source_builtin(js_get(receipt, "source")) == NULL;
}

/* A built-in is trusted as abx is, so there is nothing to ask.  instead_of is the catalog's entry, or NULL. */
static int
install_builtin(const struct invocation *inv, const char *id, json_object *instead_of, struct abx_error *err)
{
	auto_free char *origin = instead_of != NULL ? source_describe(instead_of) : NULL;
	auto_plugin struct plugin *plugin = catalog_get(id, err);

	if (plugin == NULL)
		return -1;
	if (store_is_reserved(id)) {
		error_set(err, ABX_INSTALL, "the Python SDK never sends %s to the engine", id);
		return error_suggest(err, "It is built in, and abx uses it without being installed.");
	}
	if (displaces_a_stranger(id) && !flag_given(inv, "force"))
		return error_set(
		    err, ABX_CONFLICT, "another provider is installed as %s, which the Python SDK uses", id);
	if (sdk_entry_write(plugin->manifest, err) < 0)
		return -1;

	auto_json json_object *result =
	    js_object(JS_STR("id", id), JS_STR("version", plugin->manifest->version), JS_STR("trust", plugin->trust),
		JS_NULL("commit"), JS_STR("tree_sha256", ""), JS_OPTIONAL(JS_STR("instead_of", origin)));
	if (origin != NULL)
		output_success(result,
		    "The built-in provider %s serves in place of %s, so nothing was fetched. "
		    "The Python SDK can now use it",
		    id, origin);
	else
		output_success(result, "The Python SDK can now use the built-in provider %s", id);
	return 0;
}

static int
handle_install(struct invocation *inv, struct abx_error *err)
{
	if (manifest_is_builtin(operand(inv, 0)))
		return install_builtin(inv, operand(inv, 0), NULL, err);

	auto_free char *package = NULL;
	int found = flag_given(inv, "subdir") ? 0 : package_find(operand(inv, 0), &package, err);
	if (found != 0)
		return found < 0 ? -1 : package_add(package, inv, err);
	if (flag_given(inv, "pass-env"))
		return error_set(err, ABX_INSTALL, "--pass-env applies to an AgentBox package only");

	auto_plan struct plan plan = PLAN_NONE;
	auto_json json_object *source = source_parse(
	    operand(inv, 0), flag_text(inv, "ref", NULL), flag_text(inv, "subdir", NULL), flag_given(inv, "link"), err);
	if (source_builtin(source) != NULL)
		return install_builtin(inv, source_builtin(source), source, err);
	if (source == NULL || plan_prepare(&plan, source, inv, err) < 0 ||
	    plan_carry_out(&plan, flag_given(inv, "force"), inv, err) < 0)
		return -1;

	auto_json json_object *result = js_object(JS_STR("id", plan.manifest->id),
	    JS_STR("version", plan.manifest->version), JS_REF("trust", js_get(plan.receipt, "trust")),
	    JS_REF("commit", js_get(source, "commit")), JS_REF("tree_sha256", js_get(plan.receipt, "tree_sha256")));
	output_success(result, "Installed %s %s", plan.manifest->id, plan.manifest->version);
	return 0;
}

/* What tells one release from another: its commit, or else its version. */
static json_object *
release_of(json_object *receipt)
{
	json_object *commit = js_get(js_get(receipt, "source"), "commit");

	return commit != NULL ? commit : js_get(receipt, "version");
}

/* The same files are installed again to record another pin, or to mend a tree that has changed. */
static bool
is_current(const char *id, json_object *installed, json_object *fetched, const struct invocation *inv)
{
	struct abx_error ignored;
	auto_plugin struct plugin *intact = catalog_get_intact(id, &ignored);
	bool moves_pin =
	    !streq(source_text(js_get(installed, "source"), "ref"), source_text(js_get(fetched, "source"), "ref")) ||
	    (flag_given(inv, "sha256") && !streq(source_text(installed, "trust"), "pinned"));

	return intact != NULL && !moves_pin &&
	    streq(source_text(installed, "tree_sha256"), source_text(fetched, "tree_sha256"));
}

static int
fetch_update(const char *id, json_object *installed, json_object *row, struct invocation *inv, struct abx_error *err)
{
	auto_json json_object *source = js_copy(js_get(installed, "source"));
	auto_plan struct plan plan = PLAN_NONE;

	js_set(source, JS_OPTIONAL(JS_STR("ref", flag_text(inv, "ref", NULL))));
	if (plan_prepare(&plan, source, inv, err) < 0)
		return -1;
	if (!streq(plan.manifest->id, id))
		return error_set(
		    err, ABX_INSTALL, "the source of %s now holds another provider, %s", id, plan.manifest->id);
	js_set(row, JS_REF("available", release_of(plan.receipt)), JS_REF("changes", plan.changes));
	if (is_current(id, installed, plan.receipt, inv))
		js_set(row, JS_STR("status", "up-to-date"));
	else if (flag_given(inv, "check"))
		js_set(row, JS_STR("status", "available"));
	else if (plan_carry_out(&plan, true, inv, err) == 0)
		js_set(row, JS_STR("status", "updated"));
	else
		return -1;
	return 0;
}

static int
update(const char *id, json_object *row, struct invocation *inv, struct abx_error *err)
{
	auto_json json_object *installed = manifest_is_builtin(id) ? NULL : catalog_receipt(id, err);
	json_object *source = js_get(installed, "source");

	if (installed == NULL && !manifest_is_builtin(id))
		return -1;
	if (flag_given(inv, "ref") && !source_is(source, "git"))
		return error_set(err, ABX_INSTALL, "%s does not come from git, so --ref does not apply", id);
	js_set(row, JS_REF("installed", release_of(installed)));
	if (installed == NULL)
		js_set(row, JS_STR("status", "bundled"), JS_STR("installed", PACKAGE_VERSION),
		    JS_STR("message", "The built-in provider serves it, and is updated together with abx."));
	else if (source_is(source, "link"))
		js_set(row, JS_STR("status", "manual"), JS_STR("message", "It is linked: edit its folder."));
	else if (!source_is_remote(source))
		js_set(row, JS_STR("status", "manual"), JS_STR("message", "Install it again with --force."));
	else if (streq(source_text(installed, "trust"), "pinned") && !flag_given(inv, "ref") &&
	    !flag_given(inv, "sha256"))
		js_set(row, JS_STR("status", "pinned"), JS_STR("message", "Move the pin with --ref or --sha256."));
	else
		return fetch_update(id, installed, row, inv, err);
	return 0;
}

static json_object *
add_row(json_object *rows, const char *id)
{
	json_object *row = js_object(JS_STR("id", id), JS_STR("status", "failed"), JS_NULL("installed"),
	    JS_NULL("available"), JS_OWN("changes", js_array()), JS_STR("message", ""));

	js_append(rows, row);
	return row;
}

/* One provider's failure stops no other. */
static int
update_all(json_object *rows, struct invocation *inv)
{
	auto_json json_object *providers = catalog_describe();
	struct abx_error err = { 0 };
	int status = 0;

	js_foreach (provider, providers) {
		const char *id = source_text(provider, "id");

		if ((manifest_is_builtin(id) && !sdk_entry_is_foreign(id)) || interrupt_wait(0))
			continue;

		json_object *row = add_row(rows, id);
		if (update(id, row, inv, &err) < 0) {
			auto_free char *message = xformat("[%s] %s", error_kinds[err.code].code, err.msg);

			js_set(row, JS_STR("message", message));
			status = 1;
		}
	}
	return status;
}

static int
handle_update(struct invocation *inv, struct abx_error *err)
{
	auto_json json_object *rows = js_array();
	const char *id = operand(inv, 0);
	bool all = flag_given(inv, "all");

	if (all == (id != NULL) || (all && (flag_given(inv, "ref") || flag_given(inv, "sha256")))) {
		error_set(err, ABX_BAD_VALUE, "name one provider, or pass --all without --ref and --sha256");
		return invocation_misuse(inv, err);
	}

	int status = all ? update_all(rows, inv) : update(id, add_row(rows, id), inv, err);
	if (status >= 0)
		table_print(rows, NULL);
	return status;
}

/* --purge also takes the data that an earlier uninstall kept.  Under a built-in's id there may be an older plugin. */
static int
check_removable(const char *id, bool purge, struct abx_error *err)
{
	auto_free char *path = home_path("providers/%s/%s", id, purge ? "" : RECEIPT_NAME);

	if (manifest_is_builtin(id) && (purge || access(path, F_OK) < 0)) {
		error_set(err, ABX_CONFLICT, "%s is built in", id);
		return error_suggest(err, "It goes only when abx does.");
	}
	if (!manifest_id_valid(id) || access(path, F_OK) < 0)
		return error_set(err, ABX_NO_PROVIDER, "the provider %.80s is not installed", id);
	return package_check_idle(id, err);
}

static int
handle_uninstall(struct invocation *inv, struct abx_error *err)
{
	const char *id = operand(inv, 0);
	bool purge = flag_given(inv, "purge");
	auto_free char *question = xformat("Uninstall %s%s?", id, purge ? ", and delete its data and settings" : "");

	if (check_removable(id, purge, err) < 0 || (!flag_given(inv, "yes") && output_confirm(question, err) < 0))
		return -1;

	/* The settings go first: the manifest tells which are its own. */
	int default_reset = manifest_is_builtin(id) ? 0 : settings_reset_default_provider(id, err);
	if (default_reset < 0 || (purge && settings_forget_provider(id, err) < 0) || store_remove(id, purge, err) < 0)
		return -1;

	auto_json json_object *result =
	    js_object(JS_STR("id", id), JS_BOOL("purged", purge), JS_BOOL("default_reset", default_reset));
	output_success(result, "Uninstalled %s", id);
	return 0;
}

#define INSTALL \
	.summary = "Install a provider, or offer a built-in to the Python SDK", \
	.details = \
	    "SOURCE is a folder, a tar file, a git URL, OWNER/REPO[//DIR][@REF], an https archive or registry:ID;\n" \
	    "or the name or folder of an AgentBox package that npm has installed.\n" \
	    "A provider is a program that runs as you, outside any sandbox. Install only what you trust.", \
	OPERANDS("SOURCE", 1), \
	.flags = FLAGS(FLAG("subdir", 0, FLAG_TEXT, "DIR", "The provider's folder within the source"), PLAN_FLAGS, \
	    FLAG("link", .help = "Use the folder where it is, unchecked, instead of a copy"), \
	    FLAG("pass-env", 0, FLAG_LIST, "NAME", "Let an AgentBox package read this variable"), \
	    FLAG("force", .help = "Replace an installed provider; its data is kept"), YES_FLAG), \
	.handler = handle_install

#define UNINSTALL \
	.summary = "Remove a provider", OPERANDS("ID", 1), \
	.flags = FLAGS(FLAG("purge", .help = "Delete its data and settings too"), YES_FLAG), \
	.handler = handle_uninstall

const struct command cmd_install = { "install", INSTALL }, cmd_add = { "add", INSTALL };
const struct command cmd_uninstall = { "uninstall", UNINSTALL }, cmd_remove = { "remove", UNINSTALL };

const struct command cmd_update = {
	.name = "update",
	.summary = "Fetch a provider again from where it came",
	.operands = "[ID]",
	.max_operands = 1,
	.flags = FLAGS(FLAG("all", .help = "Every installed provider"),
	    FLAG("check", .help = "Only say whether there is an update"), PLAN_FLAGS, YES_FLAG),
	.handler = handle_update,
};
