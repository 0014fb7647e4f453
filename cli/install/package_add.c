/* Finding a package, and making providers of it. */
#include <ctype.h>
#include <fcntl.h>
#include <fnmatch.h>

#include "cli/install/consent.h"
#include "cli/install/package.h"
#include "cli/install/plan.h"
#include "cli/install/receipt.h"
#include "cli/output.h"
#include "cli/program.h"
#include "cli/settings/settings.h"

#define NAME_PREFIX "agentbox-provider-"
#define NPM_NAME "?(@+([a-z0-9._-])/)[a-z0-9]*([a-z0-9._-])"
#define VARIABLE_NAME "[A-Za-z]*([A-Za-z0-9_])"
#define NOTE_FORMAT 1

/* What any client of a cloud may need of its user's environment. */
#define PASSTHROUGH \
	JS_CHOICES("USER", "LOGNAME", "SSH_AUTH_SOCK", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "https_proxy", \
	    "HTTPS_PROXY", "http_proxy", "HTTP_PROXY", "no_proxy", "NO_PROXY", "NODE_EXTRA_CA_CERTS", \
	    "AGENTBOX_CLI_RUNTIME_DIR")

static const struct settings no_settings;

static bool
holds(const char *folder, const char *name)
{
	auto_free char *path = xformat("%s/%s", folder, name);

	return access(path, F_OK) == 0;
}

/* Symlinks stay in the path, since some package managers replace what they point to at each upgrade. */
static char *
look_in(const char *modules, const char *name)
{
	auto_free char *root = realpath(modules, NULL);
	auto_free char *folder = root != NULL ? xformat("%s/%s", root, name) : NULL;

	return folder != NULL && holds(folder, "package.json") ? take(&folder) : NULL;
}

static char *
look_upwards(const char *name)
{
	auto_free char *folder = getcwd(NULL, 0);
	char *found = NULL;

	for (char *end = folder != NULL ? strchr(folder, '\0') : NULL; found == NULL && end != NULL;
	     end = strrchr(folder, '/')) {
		*end = '\0';

		auto_free char *modules = xformat("%s/node_modules", folder);
		found = look_in(modules, name);
	}
	return found;
}

static char *
look_in_node_path(const char *name)
{
	auto_free char *list = xstrdup(getenv("NODE_PATH"));
	char *found = NULL;

	for (char *rest = list; found == NULL && rest != NULL;)
		found = look_in(strsep(&rest, ":"), name);
	return found;
}

static char *
look_globally(const char *name)
{
	auto_program struct program npm = { 0 };
	struct abx_error not_found;

	if (program_run(&npm, pipecmd_new_args("npm", "root", "--global", "--no-update-notifier", NULL), &not_found) !=
	    0)
		return NULL;

	char *modules = buf_text(&npm.out);
	modules[strcspn(modules, "\n")] = '\0';
	return look_in(modules, name);
}

int
package_find(const char *text, char **ret_folder, struct abx_error *err)
{
	if (holds(text, "package.json") && !holds(text, MANIFEST_NAME))
		return (*ret_folder = realpath(text, NULL)) != NULL ? 1 : error_errno(err, ABX_INSTALL, "%s", text);
	if (access(text, F_OK) == 0 || fnmatch(NPM_NAME, text, FNM_EXTMATCH) != 0)
		return 0;
	if ((*ret_folder = look_upwards(text)) != NULL || (*ret_folder = look_in_node_path(text)) != NULL ||
	    (*ret_folder = look_globally(text)) != NULL)
		return 1;
	if (strstr(text, NAME_PREFIX) == NULL)
		return 0;
	error_set(err, ABX_INSTALL, "the package %s is not in node_modules, NODE_PATH or npm's global folder", text);
	return error_suggest(err, "abx downloads no packages: run `npm install --global %s` first.", text);
}

static bool
can_be_setting(const char *variable)
{
	return fnmatch(VARIABLE_NAME, variable, FNM_EXTMATCH) == 0 && manifest_reserved_prefix(variable) == NULL;
}

/* The variables that are set and bear the package's name, as ACME_TOKEN does. */
static json_object *
namesakes(const char *package)
{
	const char *tail = strstr(package, NAME_PREFIX);
	auto_free char *prefix = tail != NULL ? xformat("%s_", tail + strlen(NAME_PREFIX)) : NULL;
	json_object *names = js_array();

	for (char *c = prefix; c != NULL && *c != '\0'; c++)
		*c = *c == '-' ? '_' : (char)toupper((unsigned char)*c);
	for (char **variable = environ; prefix != NULL && *variable != NULL; variable++) {
		auto_free char *name = xcheck(strndup(*variable, strcspn(*variable, "=")));

		if (has_prefix(name, prefix) && can_be_setting(name))
			js_append(names, js_string(name));
	}
	return names;
}

static json_object *
choose_variables(const char *package, const struct invocation *inv)
{
	json_object *names = namesakes(package);

	js_foreach (name, flag_value(inv, "pass-env"))
		if (!js_contains(names, js_as_string(name)))
			js_append(names, js_ref(name));
	return names;
}

static bool
reads_variable(const struct manifest *manifest, const char *name)
{
	for (size_t i = 0; i < manifest->field_count; i++)
		if (js_contains(manifest->fields[i].env, name))
			return true;
	return false;
}

char *
package_withheld(const struct plugin *plugin)
{
	auto_json json_object *note = package_note(plugin);
	auto_json json_object *names = namesakes(js_as_text(js_get(note, "package")));
	auto_json json_object *withheld = js_array();

	js_foreach (name, names)
		if (!reads_variable(plugin->manifest, js_as_string(name)))
			js_append(withheld, js_ref(name));
	if (js_count(withheld) == 0)
		return NULL;

	auto_json json_object *words = consent_words(withheld);
	return xformat(
	    "%s does not get what was set only after it was added: %s", plugin->manifest->id, js_as_text(words));
}

/* The text is never shown: it may be NAME=SECRET. */
static int
check_pass_env(struct invocation *inv, struct abx_error *err)
{
	js_foreach (name, flag_value(inv, "pass-env")) {
		const char *reserved = manifest_reserved_prefix(js_as_string(name));

		if (can_be_setting(js_as_string(name)))
			continue;
		if (reserved != NULL)
			error_set(
			    err, ABX_BAD_VALUE, "--pass-env cannot name a variable that starts with %s", reserved);
		else
			error_set(err, ABX_BAD_VALUE,
			    "--pass-env takes one variable's name, without a value; repeat it for more");
		return invocation_misuse(inv, err);
	}
	return 0;
}

static int
get_consent(const char *folder, json_object *package, json_object *terms, struct invocation *inv, struct abx_error *err)
{
	const char *name = js_as_text(js_get(package, "name"));
	auto_free char *question = xformat("Add %s, which will run with all your rights?", name);
	auto_json json_object *facts = js_object(JS_STR("Package", name), JS_REF("Version", js_get(package, "version")),
	    JS_STR("Source", folder), JS_STR("Trust", "used where it is, and never checked"),
	    JS_REF("Provider API", js_get(package, "api_version")), JS_REF("Runs", js_get(package, "entry")),
	    JS_OWN("Reads variables", consent_words(js_get(terms, "variables"))),
	    JS_OWN("Gets variables", consent_words(js_get(terms, "passthrough"))));

	if (!output.quiet)
		output_facts(facts);
	if (flag_given(inv, "yes") || output_confirm(question, err) == 0)
		return 0;
	inv->salvage = js_object(JS_REF("consent", facts));
	return -1;
}

static const char *
id_of(json_object *provider)
{
	return js_as_text(js_get(js_get(js_get(provider, "manifest"), "provider"), "id"));
}

/* A package may replace its own providers. */
static int
check_id(const char *id, json_object *name, const struct invocation *inv, struct abx_error *err)
{
	struct abx_error ignored;
	auto_plugin struct plugin *holder = catalog_get(id, &ignored);
	auto_json json_object *note = holder != NULL ? package_note(holder) : NULL;

	if (!manifest_id_valid(id) || manifest_is_builtin(id) || store_is_reserved(id)) {
		error_set(err, ABX_CONFLICT, "its provider's name, \"%.80s\", is %s", id,
		    manifest_id_valid(id) ? "one of abx's own" : "not 2 to 40 lower-case letters, digits and hyphens");
		return error_suggest(err, "Only the package's author can change that.");
	}
	return store_check_id(id, flag_given(inv, "force") || json_object_equal(js_get(note, "package"), name), err);
}

static int
put_file(const struct plan *plan, const char *name, const char *text, struct abx_error *err)
{
	auto_free char *path = xformat("%s/%s", plan->stage.tree, name);

	if (write_file_at(AT_FDCWD, path, O_CREAT | O_EXCL, 0600, text) < 0)
		return error_errno(err, ABX_INSTALL, "cannot write %s", path);
	return 0;
}

static int
install(const char *folder, json_object *name, json_object *provider, struct invocation *inv, struct abx_error *err)
{
	auto_json json_object *source = js_object(JS_STR("type", "local"), JS_STR("path", folder));
	auto_json json_object *note =
	    js_object(JS_INT("format", NOTE_FORMAT), JS_REF("package", name), JS_STR("path", folder),
		JS_REF("logs_in", js_get(provider, "logs_in")), JS_REF("prepares", js_get(provider, "prepares")));
	auto_free char *origin = xformat("providers/%s", id_of(provider));
	auto_buf struct buf manifest = { 0 };
	auto_plan struct plan plan = PLAN_NONE;

	buf_add_text(&manifest, "# Written by `abx plugin add`. To change it, add the package again.\n");
	manifest_print(&manifest, "", js_get(provider, "manifest"));
	if (stage_open(&plan.stage, err) < 0 || put_file(&plan, MANIFEST_NAME, buf_text(&manifest), err) < 0 ||
	    put_file(&plan, PACKAGE_NOTE, js_print_pretty(note), err) < 0 ||
	    (plan.manifest = manifest_load_as(plan.stage.tree, origin, err)) == NULL ||
	    (plan.receipt = receipt_new(plan.manifest, plan.stage.tree, source, err)) == NULL ||
	    settings_check_variables(plan.manifest, err) < 0)
		return -1;
	return plan_install(&plan, true, inv, err);
}

int
package_add(const char *folder, struct invocation *inv, struct abx_error *err)
{
	if (flag_given(inv, "ref") || flag_given(inv, "sha256"))
		return error_set(
		    err, ABX_INSTALL, "a package is used where it is, so --ref and --sha256 cannot pin it");
	if (check_pass_env(inv, err) < 0)
		return -1;

	auto_json json_object *package = package_call(folder, "package.inspect", NULL, &no_settings, err);
	if (package == NULL)
		return -1;

	json_object *name = js_get(package, "name");
	auto_json json_object *terms = js_object(JS_OWN("variables", choose_variables(js_as_text(name), inv)),
	    JS_OWN("passthrough", js_strings(PASSTHROUGH)));
	auto_json json_object *described = NULL;
	if (get_consent(folder, package, terms, inv, err) < 0 ||
	    (described = package_call(folder, "package.describe", terms, &no_settings, err)) == NULL)
		return -1;

	auto_json json_object *ids = js_array();
	js_foreach (provider, js_get(described, "providers")) {
		if (check_id(id_of(provider), name, inv, err) < 0)
			return error_wrap(err, "cannot add %s", js_as_text(name));
		js_append(ids, js_string(id_of(provider)));
	}
	js_foreach (provider, js_get(described, "providers"))
		if (install(folder, name, provider, inv, err) < 0)
			return -1;

	auto_json json_object *words = consent_words(ids);
	auto_json json_object *result =
	    js_object(JS_REF("package", name), JS_REF("version", js_get(package, "version")), JS_REF("providers", ids));
	output_success(result, "Added %s %s, which provides %s", js_as_text(name),
	    js_as_text(js_get(package, "version")), js_as_string(words));
	return 0;
}
