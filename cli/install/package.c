/* An installed package, as the CLI sees it.  What needs the user's terminal runs here instead of under the engine. */
#include "cli/install/package.h"

#include <dirent.h>
#include <fcntl.h>
#include <pipeline.h>
#include <stdio.h>
#include <sys/stat.h>

#include "cli/install/consent.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "engine/home.h"
#include "epp/redact.h"

#define NOTE_MAX (64 * KIB)
#define RECORD_MAX (16 * MIB)

/* Besides what the engine would give it, what a prompt or a login in a browser needs. */
static pipecmd *
host_command(const char *folder, json_object *environment)
{
	const char *const *kept = JS_CHOICES("PATH", "HOME", "TMPDIR", "LANG", "LC_ALL", "TERM", "COLORTERM", "DISPLAY",
	    "WAYLAND_DISPLAY", "XAUTHORITY", "BROWSER");
	auto_free char *host = xformat("%s/hosts/node", home_libexec());
	pipecmd *command = pipecmd_new_args(host, folder, output_can_ask() ? "--interactive" : NULL, NULL);

	pipecmd_clearenv(command);
	for (; *kept != NULL; kept++)
		if (getenv(*kept) != NULL)
			pipecmd_setenv(command, *kept, getenv(*kept));
	js_foreach_member (variable, environment)
		pipecmd_setenv(command, variable.key, js_as_string(variable.value));
	return command;
}

static json_object *
read_answer(int fd, struct abx_error *err)
{
	auto_buf struct buf line = { 0 };

	while (line.len == 0 || line.data[line.len - 1] != '\n') {
		if (interruptible_append(fd, &line) <= 0) {
			error_set(err, ABX_PROVIDER_DIED, "the package ended its process before it had answered");
			error_suggest(err, "See what it has printed, or ask its author.");
			return NULL;
		}
	}
	return js_parse(line.data, line.len, err);
}

json_object *
package_call(
    const char *folder, const char *method, json_object *params, const struct settings *settings, struct abx_error *err)
{
	auto_json json_object *request = js_object(JS_INT("id", 1), JS_STR("method", method), JS_REF("params", params));
	pipeline *host = pipeline_new_commands(host_command(folder, settings->environment), NULL);

	pipeline_want_in(host, -1);
	pipeline_want_out(host, -1);
	pipeline_start(host);
	dprintf(fileno(pipeline_get_infile(host)), "%s\n", js_print(request, NULL));

	auto_json json_object *answer = read_answer(fileno(pipeline_get_outfile(host)), err);
	pipeline_free(host);
	if (js_has(answer, "error")) {
		auto_json json_object *error = redact_json(settings->secrets, js_get(answer, "error"));

		epp_error_from_json(error, method, err);
	}
	return js_ref(js_get(answer, "result"));
}

bool
package_provides(const struct plugin *plugin)
{
	auto_free char *path = xformat("%s/" PACKAGE_NOTE, plugin->root);

	return plugin->manifest->entry != NULL && access(path, F_OK) == 0;
}

json_object *
package_note(const struct plugin *plugin)
{
	auto_free char *path = xformat("%s/" PACKAGE_NOTE, plugin->root);
	size_t len;
	auto_free char *text = plugin->manifest->entry != NULL ? read_file_at(AT_FDCWD, path, NOTE_MAX, &len) : NULL;
	struct abx_error reported_by_the_host;

	return text != NULL ? js_parse(text, len, &reported_by_the_host) : NULL;
}

/* One that is overdue does not count, or a backend that is gone for good could never be removed. */
static json_object *
awaiting_deadlines(DIR *shelf)
{
	json_object *ids = js_array();

	for (const struct dirent *file; (file = readdir(shelf)) != NULL;) {
		struct abx_error no_record;
		size_t len;
		auto_free char *text = read_file_at(dirfd(shelf), file->d_name, RECORD_MAX, &len);
		auto_json json_object *record = text != NULL ? js_parse(text, len, &no_record) : NULL;
		const char *id;
		double deadline;

		if (js_read(record, &no_record, JS_FIELD("id", &id, .required = true),
			JS_FIELD("deadline", &deadline, .required = true)) == 0 &&
		    deadline > (double)wall_ms())
			js_append(ids, js_string(id));
	}
	return ids;
}

int
package_check_idle(const char *id, struct abx_error *err)
{
	struct abx_error uninstalled;
	auto_plugin struct plugin *plugin = catalog_get(id, &uninstalled);
	auto_free char *path = home_path("providers/%s/data/sandboxes", id);
	DIR *shelf = plugin != NULL && package_provides(plugin) ? opendir(path) : NULL;

	if (shelf == NULL)
		return 0;

	auto_json json_object *ids = awaiting_deadlines(shelf);
	closedir(shelf);
	if (js_count(ids) == 0)
		return 0;

	auto_json json_object *words = consent_words(ids);
	error_set(err, ABX_CONFLICT, "%s has sandboxes that nothing would destroy at their deadlines: %s", id,
	    js_as_text(words));
	return error_suggest(err, "Kill them first, each with `abx kill %s:ID`, or wait for their deadlines.", id);
}

static bool
note_says(const struct connection *connection, const char *member)
{
	auto_json json_object *note = package_note(connection->plugin);

	return js_is_bool(js_get(note, member), true);
}

/* The package has the settings that it has under the engine, so what works here works there. */
static json_object *
call_installed(const struct connection *connection, const char *method, bool force, struct abx_error *err)
{
	const struct plugin *plugin = connection->plugin;
	__attribute__((cleanup(settings_release))) struct settings settings = { 0 };

	if (connection_settings(connection, &settings, err) < 0 || plugin_verify(plugin, err) < 0)
		return NULL;

	auto_json json_object *params = js_object(
	    JS_REF("manifest", plugin->manifest->tree), JS_REF("config", settings.config), JS_BOOL("force", force));
	json_object *result = package_call(plugin->root, method, params, &settings, err);

	/* Packages read their own files once.  A receipt that looks new has the engine start a new host. */
	utimensat(AT_FDCWD, plugin->receipt_path, NULL, 0);
	return result;
}

static char *
login_mark(const struct connection *connection)
{
	return home_path("providers/%s/data/logged-in", connection->provider);
}

int
package_before_create(const struct connection *connection, struct abx_error *err)
{
	auto_free char *mark = login_mark(connection);
	auto_free char *withheld = package_withheld(connection->plugin);

	if (withheld != NULL)
		output_notice("%s. " PACKAGE_WITHHELD_FIX, withheld);
	if (!note_says(connection, "logs_in") || access(mark, F_OK) == 0)
		return 0;

	auto_json json_object *result = call_installed(connection, "package.login", false, err);
	return result != NULL ? 0 : error_wrap(err, "cannot log in to %s", connection->provider);
}

/* Most packages throw untyped errors, so any failure may be one of the credentials.  The mark only saves time. */
void
package_after_create(const struct connection *connection, bool created)
{
	auto_free char *mark = login_mark(connection);

	if (!note_says(connection, "logs_in"))
		return;
	if (created)
		write_file_at(AT_FDCWD, mark, O_CREAT, 0600, "");
	else
		unlink(mark);
}

bool
package_prepares(const struct connection *connection)
{
	return note_says(connection, "prepares");
}

int
package_prepare(const struct connection *connection, bool force, struct abx_error *err)
{
	auto_json json_object *result = call_installed(connection, "package.prepare", force, err);

	if (result == NULL)
		return -1;
	if (output.quiet && !output.json && js_has(result, "ref"))
		output_line("%s", js_as_text(js_get(result, "ref")));
	else
		output_success(result, "The package has prepared the base of %s", connection->provider);
	return 0;
}
