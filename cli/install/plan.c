#include "cli/install/plan.h"

#include <fcntl.h>
#include <strings.h>

#include "cli/http.h"
#include "cli/install/consent.h"
#include "cli/install/payload.h"
#include "cli/install/receipt.h"
#include "cli/install/source.h"
#include "cli/output.h"
#include "cli/settings/settings.h"
#include "engine/home.h"

void
plan_release(struct plan *plan)
{
	stage_release(&plan->stage);
	manifest_release(&plan->manifest);
	js_release(&plan->receipt);
	js_release(&plan->changes);
}

static void
warn_of_bare_paths(struct manifest *manifest, const char *root)
{
	js_foreach (item, manifest->command) {
		const char *word = js_as_text(item);
		auto_free char *path = xformat("%s/%s", root, word);

		if (is_set(word) && word[0] != '/' && !has_prefix(word, "./") && access(path, F_OK) == 0)
			strv_push(&manifest->warnings,
			    xformat("runtime.command: write ./%s to mean the provider's own file", word));
	}
}

/* The manifest is read from the copy, so what is agreed to is what is installed. */
static int
gather(struct plan *plan, json_object *source, const char *folder, struct abx_error *err)
{
	auto_free char *origin = source_describe(source), *manifest_path = xformat("%s/" MANIFEST_NAME, folder);
	bool link = source_is(source, "link");
	const char *root = link ? folder : plan->stage.tree;

	if (access(manifest_path, F_OK) < 0) {
		error_errno(err, ABX_MANIFEST, "cannot read " MANIFEST_NAME " in %s", origin);
		return error_suggest(err, "Name the folder that holds it, with --subdir or as OWNER/REPO//DIR.");
	}
	if (!link && payload_copy(folder, root, err) < 0)
		return error_wrap(err, "cannot install %s", origin);
	if ((plan->manifest = manifest_load_as(root, origin, err)) == NULL)
		return -1;
	warn_of_bare_paths(plan->manifest, root);

	const char *id = plan->manifest->id;
	auto_free char *installed = home_path("providers/%s/", id);
	if (has_prefix(manifest_path, installed))
		return error_set(err, ABX_INSTALL, "%s is inside the folder that this would replace", folder);
	if (source_is(source, "catalog") && !streq(id, source_text(source, "id")))
		return error_set(err, ABX_INSTALL, "%s holds another provider, %s", origin, id);
	return (plan->receipt = receipt_new(plan->manifest, root, source, err)) == NULL ? -1 : 0;
}

static int
pin(json_object *receipt, const char *wanted, struct abx_error *err)
{
	const char *tree = source_text(receipt, "tree_sha256");
	const char *archive = source_text(js_get(receipt, "source"), "archive_sha256");

	if (!is_set(tree))
		return error_set(err, ABX_INSTALL, "a link is never checked, so --sha256 cannot pin it");
	if (has_prefix(wanted, "sha256:"))
		wanted += strlen("sha256:");
	if (strcasecmp(wanted, tree) != 0 && (!is_set(archive) || strcasecmp(wanted, archive) != 0)) {
		error_set(err, ABX_INTEGRITY, "--sha256 says %s, but the tree's digest is %s%s%s", wanted, tree,
		    is_set(archive) ? " and the archive's is " : "", archive);
		return error_suggest(err, "These are not the files that the digest was made of. Ask their author.");
	}
	js_set(receipt, JS_STR("trust", "pinned"));
	return 0;
}

int
plan_prepare(struct plan *plan, json_object *source, const struct invocation *inv, struct abx_error *err)
{
	if (stage_open(&plan->stage, err) < 0)
		return -1;

	struct fetch fetch = { plan->stage.path, flag_given(inv, "allow-insecure-transport") };
	auto_free char *folder = source_fetch(source, &fetch, err);
	if (folder == NULL || gather(plan, source, folder, err) < 0 ||
	    (flag_given(inv, "sha256") && pin(plan->receipt, flag_text(inv, "sha256", ""), err) < 0))
		return -1;
	plan->changes = consent_changes(plan->manifest, plan->receipt);
	return 0;
}

static int
get_consent(const struct plan *plan, struct invocation *inv, struct abx_error *err)
{
	const char *trust = source_text(plan->receipt, "trust");
	const char *commit = source_text(js_get(plan->receipt, "source"), "commit");
	auto_json json_object *facts = consent_facts(plan->manifest, plan->receipt, plan->changes);
	auto_free char *question = xformat("Install %s, which will run with all your rights?", plan->manifest->id);
	bool yes = flag_given(inv, "yes");

	for (size_t i = 0; i < plan->manifest->warnings.count; i++)
		output_notice("warning: %s", plan->manifest->warnings.items[i]);
	if (!output.quiet)
		output_facts(facts);

	if (streq(trust, "link") && !yes) {
		error_set(err, ABX_TRUST, "--link needs --yes: whatever the folder holds later will run unchecked");
	} else if (streq(trust, "unpinned") && !flag_given(inv, "allow-unpinned") && (yes || !output_can_ask())) {
		error_set(err, ABX_TRUST, "the source is not pinned, so its content may change at any time");
		error_suggest(err, "Pin it with %s %s, or pass --allow-unpinned.",
		    is_set(commit) ? "--ref" : "--sha256",
		    is_set(commit) ? commit : source_text(plan->receipt, "tree_sha256"));
	} else if (yes || output_confirm(question, err) == 0) {
		return 0;
	}
	js_release(&inv->salvage);
	inv->salvage = js_object(JS_REF("consent", facts));
	return -1;
}

/* Settings usually come after the installation, and another abx tool may run a plugin that this engine cannot. */
static bool
is_excusable(const struct connection *connection, const struct abx_error *err)
{
	if (err->code == ABX_UNSUPPORTED)
		return connection->plugin != NULL && !streq(connection->plugin->manifest->kind, "exec");
	return err->code == ABX_CONFIG || has_prefix(error_kinds[err->code].code, "E1");
}

static int
shake_hands(const char *id, struct abx_error *err)
{
	auto_connection struct connection connection = { 0 };
	auto_free char *route = xformat("/providers/%s/initialize", id);

	if (connection_open_provider(&connection, id, NULL, err) == 0 &&
	    http_call(&connection, NULL, err, "POST", route) == 0)
		return 0;
	if (!is_excusable(&connection, err))
		return -1;
	output_notice("%s is not ready for use: %s", id, err->msg);
	return 0;
}

int
plan_install(struct plan *plan, bool replace, const struct invocation *inv, struct abx_error *err)
{
	store_check_fn *check = flag_given(inv, "no-verify") ? NULL : shake_hands;

	if (receipt_write(plan->receipt, plan->stage.tree, err) < 0)
		return -1;
	return store_install(&plan->stage, plan->manifest->id, replace, check, err);
}

int
plan_carry_out(struct plan *plan, bool replace, struct invocation *inv, struct abx_error *err)
{
	if (store_check_id(plan->manifest->id, replace, err) < 0 || settings_check_variables(plan->manifest, err) < 0 ||
	    get_consent(plan, inv, err) < 0)
		return -1;
	return plan_install(plan, replace, inv, err);
}
