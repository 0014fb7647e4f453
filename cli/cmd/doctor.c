/* abx doctor and abx provider doctor. */
#include <fcntl.h>
#include <sys/stat.h>

#include "cli/cmd.h"
#include "cli/http.h"
#include "cli/install/package.h"
#include "cli/interrupt.h"
#include "cli/launch.h"
#include "cli/output.h"
#include "cli/program.h"
#include "cli/recipe.h"
#include "cli/settings/layers.h"
#include "cli/settings/settings.h"
#include "engine/home.h"
#include "engine/store/connection.h"
#include "epp/tree.h"

struct report {
	json_object *rows;
	const char *group;
	bool lenient; /* the group is of a provider that is not in use, so its failures are warnings */
	bool failed, has_engine;
};

static void
add_row(struct report *report, const char *check, const char *status, const char *detail, const char *fix)
{
	json_object *last = js_count(report->rows) > 0 ? js_at(report->rows, js_count(report->rows) - 1) : NULL;

	if (report->lenient && streq(status, "fail"))
		status = "warn";
	report->failed |= streq(status, "fail");
	if (!output.json && (!output.quiet || !streq(status, "ok"))) {
		if (output.quiet || last == NULL || !streq(js_as_text(js_get(last, "group")), report->group))
			output_line("%s", report->group);
		output_line("  %-4s  %-15s  %s", status, check, detail);
		if (fix != NULL)
			output_line("%25sFix: %s", "", fix);
		fflush(stdout);
	}
	js_append(report->rows,
	    js_object(JS_STR("group", report->group), JS_STR("check", check), JS_STR("status", status),
		JS_STR("detail", detail), JS_STR("fix", fix)));
}

/* A row for a step that returned status.  Returns whether it passed. */
static bool
add_outcome(struct report *report, const char *check, int status, const char *success, const struct abx_error *err)
{
	if (status < 0)
		add_row(report, check, "fail", err->msg, error_suggestion(err));
	else
		add_row(report, check, "ok", success, NULL);
	return status >= 0;
}

static void
check_home(struct report *report)
{
	auto_free char *path = home_path("%s", "");
	auto_fd int dir = open(path, O_PATH | O_CLOEXEC);
	auto_draft struct draft draft = DRAFT_NONE;
	struct abx_error err;
	int status = dir < 0 || draft_open(&draft, dir, 0600) < 0 ? -1 : write_all(draft.fd, "\n", 1);

	if (status < 0) {
		error_errno(&err, ABX_CONFIG, "cannot write in %s", path);
		error_suggest(&err, "Make it writable and leave room on its disk, or set ABX_HOME to another folder.");
	}
	add_outcome(report, "home", status, path, &err);
}

static void
check_git(struct report *report)
{
	auto_program struct program git = { 0 };
	struct abx_error interrupted;

	if (program_run(&git, pipecmd_new_args("git", "--version", NULL), &interrupted) == 0)
		add_row(report, "git", "ok", "it runs", NULL);
	else
		add_row(report, "git", "warn", "it does not run, so no provider can be installed from a repository",
		    "Install it: sudo apt-get install git");
}

static void
check_secrets_are_private(struct report *report)
{
	auto_free char *path = home_path(SETTINGS_SECRETS);
	auto_free char *detail = xformat("the mode of %s lets other users at it", path);
	auto_free char *fix = xformat("chmod 600 %s", path);
	struct stat st;

	if (stat(path, &st) == 0 && (st.st_mode & 077) != 0)
		add_row(report, "secrets", "warn", detail, fix);
}

static void
report_stray(struct report *report, const char *path)
{
	auto_free char *detail = xformat(SETTINGS_CONFIG ": abx does not read %s", path);

	add_row(report, "settings", "warn", detail,
	    "Unless it is for another tool, remove it and use `abx config set`, which knows each key's place.");
}

/* [transport] is left to the SDKs, and each table of [providers] to its provider's group. */
static void
check_stray_keys(struct report *report)
{
	struct abx_error err;
	auto_json json_object *config = settings_read_config(&err);

	js_foreach_member (table, config)
		if (list_index(JS_CHOICES("core", "transport", "providers"), table.key) < 0)
			report_stray(report, table.key);
	js_foreach_member (member, js_get(config, "core")) {
		const struct core_key *core = core_key_find(member.key);
		auto_free char *path = xformat("core.%s", member.key);

		if (core == NULL || !streq(core->table, "core"))
			report_stray(report, path);
	}
	js_foreach_member (table, js_get(config, "providers")) {
		auto_free char *path = xformat("providers.%s, which is not installed", table.key);

		if (!catalog_has(table.key))
			report_stray(report, path);
	}
}

/* Returns the provider in use, or NULL if the settings cannot be read. */
static char *
check_settings(struct report *report, const char *named)
{
	struct abx_error err;
	auto_free char *chosen = connection_default_provider(&err);
	auto_free char *success = xformat("the default provider is %s", chosen != NULL ? chosen : "");

	if (!add_outcome(report, "settings", chosen != NULL ? 0 : -1, success, &err))
		return NULL;
	check_secrets_are_private(report);
	check_stray_keys(report);
	return named != NULL ? xstrdup(named) : take(&chosen);
}

static void
check_engine(struct report *report)
{
	auto_json json_object *health = NULL;
	struct engine_record engine = { 0 };
	struct abx_error err;

	if (launch_engine(&engine, &err) < 0 || http_call(NULL, &health, &err, "GET", "/health") < 0) {
		add_outcome(report, "running", -1, NULL, &err);
		return;
	}

	const char *version = js_as_text(js_get(health, "version"));
	auto_free char *detail = xformat("version %s, pid %d, on " ENGINE_HOST ":%d", version, engine.pid, engine.port);
	bool current = streq(version, PACKAGE_VERSION);
	add_row(report, "running", current ? "ok" : "warn", detail,
	    current ? NULL : "This abx is " PACKAGE_VERSION ". Run `abx provider engine stop`; sandboxes live on.");
	report->has_engine = true;
}

/* As the engine will judge them: are the required ones there? */
static int
check_complete(const struct connection *connection, struct abx_error *err)
{
	struct settings settings = { 0 };
	int status = connection_settings(connection, &settings, err);

	settings_release(&settings);
	return status < 0 ? error_suggest(err, "Run `abx provider config %s init`.", connection->provider) : 0;
}

static void
check_unread_keys(struct report *report, const struct plugin *plugin)
{
	auto_profile struct profile profile = { 0 };
	struct abx_error err;
	auto_json json_object *config = settings_read_config(&err);

	profile_list(&profile, plugin);
	js_foreach_member (member, js_get(js_get(config, "providers"), plugin->manifest->id)) {
		const struct setting *setting = profile_find(&profile, member.key, &err);
		auto_free char *key = xformat("providers.%s.%s", plugin->manifest->id, member.key);
		auto_free char *detail = xformat(
		    SETTINGS_CONFIG ": %s is %s, and is not read", key, setting != NULL ? "a secret" : "unknown");
		auto_free char *fix = setting != NULL
		    ? xformat("Run `abx config delete %s`, then `abx config set %s`.", key, key)
		    : xformat("Correct or remove that line. %s", error_suggestion(&err));

		if (setting == NULL || setting->field->secret)
			add_row(report, "config", "warn", detail, fix);
	}
}

static void
check_freshness(
    struct report *report, const struct connection *connection, json_object *template, json_object *templates)
{
	const char *name = js_as_text(js_get(template, "name"));
	struct abx_error err;
	auto_json json_object *recipe = recipe_of(template, &err);
	struct digest now;

	if (recipe == NULL)
		return;

	bool readable = recipe_fingerprint(connection, recipe, name, templates, &now, &err) == 0;
	bool fresh = readable && streq(now.hex, js_as_text(js_get(template, "fingerprint")));
	auto_free char *detail = !readable
	    ? xformat("%s may be stale: %s", name, err.msg)
	    : xformat(
		  "%s is %s", name, fresh ? "up to date" : "stale: its files, or what it starts from, have changed");
	auto_free char *fix = xformat("Run `abx provider prepare %s --name %s`%s.", connection->provider, name,
	    readable ? "" : " with the inputs where they are now");
	add_row(report, "template", fresh ? "ok" : "warn", detail, fresh ? NULL : fix);
}

/* The first listing asks nothing of a backend for which nothing was prepared. */
static void
check_prepared(struct report *report, const struct connection *connection)
{
	auto_json json_object *prepared = NULL;
	auto_json json_object *all = NULL;
	struct abx_error err;

	if (http_call(connection, &prepared, &err, "GET", "/templates", .query = "prepared=true") < 0 ||
	    (js_count(js_get(prepared, "templates")) > 0 && http_call(connection, &all, &err, "GET", "/templates") < 0))
		add_outcome(report, "template", -1, NULL, &err);
	js_foreach (template, js_get(all, "templates"))
		check_freshness(report, connection, template, js_get(all, "templates"));
}

static void
check_running(struct report *report, const struct connection *connection)
{
	auto_free char *initialize = xformat("/providers/%s/initialize", connection->provider);
	auto_free char *doctor = xformat("/providers/%s/doctor", connection->provider);
	auto_json json_object *body = js_object();
	auto_json json_object *answer = NULL;
	struct abx_error err;
	int status = http_call(connection, NULL, &err, "POST", initialize, .body = body);

	if (!add_outcome(report, "handshake", status, "it starts and answers", &err))
		return;
	if (connection_has(connection, EPP_CHECKPOINTS) || connection_has(connection, EPP_TEMPLATE_BUILD))
		check_prepared(report, connection);
	if (!connection_has(connection, EPP_DOCTOR))
		return;
	if (http_call(connection, &answer, &err, "POST", doctor, .body = body) < 0)
		add_outcome(report, "own checks", -1, NULL, &err);
	js_foreach (row, js_get(answer, "checks"))
		add_row(report, js_as_text(js_get(row, "check")), js_as_text(js_get(row, "status")),
		    js_as_text(js_get(row, "detail")), js_as_string(js_get(row, "fix")));
}

/* Each check needs the one before it. */
static void
check_provider(struct report *report, const char *id, json_object *options)
{
	auto_connection struct connection connection = { 0 };
	struct abx_error err;
	auto_plugin struct plugin *plugin = catalog_get(id, &err);
	auto_free char *identity = plugin == NULL
	    ? NULL
	    : xformat("%s %s, in %s", plugin->manifest->name, plugin->manifest->version, plugin->root);

	report->group = id;
	if (!add_outcome(report, "installed", plugin != NULL ? 0 : -1, identity, &err) || plugin == NULL)
		return;
	for (size_t i = 0; i < plugin->manifest->warnings.count; i++)
		add_row(report, "manifest", "warn", plugin->manifest->warnings.items[i],
		    "Correct or remove it, unless it is for a later abx.");

	const char *intact = plugin->tree_sha256 != NULL ? "its files are those that were installed"
	    : plugin->receipt != NULL                    ? "not checked: it is linked"
							 : "not checked: it is part of abx";
	if (!add_outcome(report, "integrity", plugin_verify(plugin, &err), intact, &err))
		return;

	int status =
	    connection_open_provider(&connection, id, options, &err) < 0 ? -1 : check_complete(&connection, &err);
	bool configured = add_outcome(report, "config", status, "nothing that it requires is missing", &err);
	check_unread_keys(report, plugin);

	auto_free char *withheld = package_withheld(plugin);
	if (withheld != NULL)
		add_row(report, "config", "warn", withheld, PACKAGE_WITHHELD_FIX);
	if (configured && report->has_engine)
		check_running(report, &connection);
}

static int
conclude(struct report *report)
{
	if (output.json && !interrupt_wait(0))
		output_json(report->rows);
	js_release(&report->rows);
	return report->failed;
}

static int
handle_doctor(struct invocation *inv, struct abx_error *)
{
	struct report report = { js_array(), .group = "host" };
	const char *named = flag_text(inv, "provider", NULL);

	check_home(&report);
	check_git(&report);

	auto_free char *chosen = check_settings(&report, named);
	report.group = "engine";
	if (!flag_given(inv, "no-handshake"))
		check_engine(&report);
	if (chosen == NULL)
		return conclude(&report);
	check_provider(&report, chosen, flag_value(inv, "opt"));

	auto_json json_object *others = named == NULL ? catalog_describe() : NULL;
	report.lenient = true;
	js_foreach (other, others) {
		report.group = js_as_text(js_get(other, "id"));
		if (streq(report.group, chosen) || interrupt_wait(0))
			continue;
		if (connection_is_in_use(report.group))
			check_provider(&report, report.group, NULL);
		else
			add_row(&report, "installed", "info", "built in, and not in use, so not checked", NULL);
	}
	return conclude(&report);
}

static int
handle_provider_doctor(struct invocation *inv, struct abx_error *err)
{
	const char *named = inv->operands.count > 0 ? operand(inv, 0) : flag_text(inv, "provider", NULL);
	auto_free char *id = named != NULL ? xstrdup(named) : connection_default_provider(err);

	if (id == NULL)
		return -1;

	struct report report = { js_array(), .has_engine = !flag_given(inv, "no-handshake") };
	check_provider(&report, id, flag_value(inv, "opt"));
	return conclude(&report);
}

#define NO_HANDSHAKE_FLAG FLAG("no-handshake", .help = "Start neither the engine nor any provider")

const struct command cmd_doctor = {
	.name = "doctor",
	.summary = "Check the host, the engine and the providers",
	.details =
	    "The status is 1 if a check fails. What is wrong with a provider that is not in use is only a warning.",
	.flags = FLAGS(NO_HANDSHAKE_FLAG),
	.handler = handle_doctor,
};

const struct command cmd_provider_doctor = {
	.name = "doctor",
	.summary = "Check one provider",
	.operands = "[ID]",
	.max_operands = 1,
	.flags = FLAGS(NO_HANDSHAKE_FLAG),
	.handler = handle_provider_doctor,
};
