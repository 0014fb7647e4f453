#include "cli/mcp/install.h"

#include <fcntl.h>

#include "cli/connection.h"
#include "cli/mcp/jsonc.h"
#include "cli/output.h"
#include "cli/path.h"
#include "cli/rewrite.h"
#include "engine/home.h"
#include "epp/text.h"

#define ENTRY "abx"
#define FILE_MAX (256 * MIB) /* Claude Code keeps its history in the same file */

static const struct client {
	const char *target, *name, *servers_key;
	const char *variable, *usual_folder; /* where the file is: in $variable, or else there in the home folder */
	const char *file;
} clients[] = {
	{ "claude", "Claude Code", "mcpServers", "CLAUDE_CONFIG_DIR", "", ".claude.json" },
	{ "cursor", "Cursor", "mcpServers", NULL, "", ".cursor/mcp.json" },
	{ "vscode", "VS Code", "servers", "XDG_CONFIG_HOME", ".config/", "Code/User/mcp.json" },
};

static const struct client *
find_client(struct invocation *inv, struct abx_error *err)
{
	for (size_t i = 0; i < countof(clients); i++)
		if (streq(clients[i].target, flag_text(inv, "target", "")))
			return &clients[i];
	error_set(err, ABX_BAD_VALUE, "--target takes claude, cursor or vscode");
	invocation_misuse(inv, err);
	return NULL;
}

static char *
find_file(const struct invocation *inv, const struct client *client, struct abx_error *err)
{
	const char *moved = client->variable != NULL ? getenv(client->variable) : NULL, *home = getenv("HOME");

	if (flag_given(inv, "file"))
		return xstrdup(flag_text(inv, "file", NULL));
	if (is_set(moved))
		return path_within(moved, client->file);
	if (is_set(home))
		return xformat("%s/%s%s", home, client->usual_folder, client->file);
	error_set(err, ABX_CONFIG, "HOME is not set");
	error_suggest(err, "Name the client's file with --file.");
	return NULL;
}

/* A client starts its servers with a PATH and a directory of its own. */
static json_object *
real_path(const char *path, struct abx_error *err)
{
	auto_free char *real = realpath(path, NULL);

	if (real == NULL)
		error_errno(err, ABX_CONFIG, "cannot find %s", path);
	else if (!utf8_valid(real, strlen(real)) || strstr(real, "${") != NULL)
		error_set(
		    err, ABX_CONFIG, "a client would misread the path %s, which has \"${\" or is not UTF-8", real);
	else
		return js_string(real);
	error_suggest(err, "Name a folder that exists, by a plain path.");
	return NULL;
}

/* bin/abx, by the rule with which it has found this program. */
static char *
find_program(void)
{
	auto_free char *beside = xformat("%s/../../bin/abx", home_libexec());

	return access(beside, X_OK) == 0 ? take(&beside) : xstrdup(BINDIR "/abx");
}

static void
add_flag(json_object *args, const char *name, json_object *value)
{
	auto_free char *flag = xformat("--%s", name);

	js_append(args, js_string(flag));
	js_append(args, js_string(js_as_text(value)));
}

static json_object *
server_args(const struct invocation *inv, struct abx_error *err)
{
	auto_json json_object *args = js_strings(JS_CHOICES("mcp", "start"));
	const char *folder = flag_text(inv, "folder", NULL);

	for (const char *const *name = JS_CHOICES("provider", "template", "network"); *name != NULL; name++)
		if (flag_given(inv, *name))
			add_flag(args, *name, flag_value(inv, *name));
	js_foreach (range, flag_value(inv, "allow"))
		add_flag(args, "allow", range);
	if (folder != NULL) {
		/* A variable such as ${workspaceFolder} is for the client to fill in. */
		auto_json json_object *path = has_prefix(folder, "${") ? js_string(folder) : real_path(folder, err);

		if (path == NULL)
			return NULL;
		add_flag(args, "folder", path);
	}
	return take(&args);
}

static bool
home_is_usual(const char *home)
{
	auto_free char *usual = path_within(getenv("HOME"), ".abx");
	auto_free char *real = realpath(usual, NULL);

	return real != NULL && streq(real, home);
}

/* Member by member, so that whatever else the user has put into the entry stays. */
static int
merge(struct buf *text, const struct client *client, json_object *members, json_object *home, struct abx_error *err)
{
	js_foreach_member (member, members)
		if (jsonc_set(text, JS_CHOICES(client->servers_key, ENTRY, member.key), member.value, err) < 0)
			return -1;
	if (home_is_usual(js_as_string(home)))
		return 0;
	return jsonc_set(text, JS_CHOICES(client->servers_key, ENTRY, "env", "ABX_HOME"), home, err);
}

static int
update(const char *path, const struct client *client, json_object *members, json_object *home, struct abx_error *err)
{
	size_t len = 0;
	auto_free char *old = read_file_at(AT_FDCWD, path, FILE_MAX, &len);
	auto_buf struct buf text = { 0 };

	if (old == NULL && errno != ENOENT)
		return error_errno(err, ABX_CONFIG, "cannot read %s", path);
	buf_add(&text, old, len);
	if (merge(&text, client, members, home, err) < 0) {
		error_wrap(err, "%s", path);
		return error_suggest(err, "Nothing was changed. Correct the file in an editor, and try again.");
	}
	if (old != NULL && streq(old, buf_text(&text)))
		return 0;
	return rewrite_file(path, &text, REWRITE_SAME_MODE, err);
}

static int
check_provider(struct invocation *inv, struct abx_error *err)
{
	if (flag_given(inv, "opt")) {
		error_set(err, ABX_CONFIG, "--opt is not written to a client's file, since it may be a secret");
		return error_suggest(
		    err, "Save it with `abx provider config ID set KEY VALUE`, which the server reads.");
	}

	auto_plugin struct plugin *plugin = catalog_get(flag_text(inv, "provider", DEFAULT_PROVIDER), err);
	return plugin != NULL ? 0 : -1;
}

int
install_entry(struct invocation *inv, struct abx_error *err)
{
	const struct client *client = find_client(inv, err);
	auto_free char *front = find_program();
	auto_free char *abx_home = home_path(".");
	auto_free char *path = NULL;
	auto_json json_object *command = NULL;
	auto_json json_object *args = NULL;
	auto_json json_object *home = NULL;

	if (client == NULL || check_provider(inv, err) < 0 || (path = find_file(inv, client, err)) == NULL ||
	    (command = real_path(front, err)) == NULL || (args = server_args(inv, err)) == NULL ||
	    (home = real_path(abx_home, err)) == NULL)
		return -1;

	auto_json json_object *members =
	    js_object(JS_STR("type", "stdio"), JS_REF("command", command), JS_REF("args", args));
	auto_json json_object *extra = js_object(JS_STR("file", path));
	if (update(path, client, members, home, err) < 0)
		return -1;
	output_success(extra, "abx is in %s. Restart %s to use it.", path, client->name);
	return 0;
}
