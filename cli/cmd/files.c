/* abx sandbox upload, download and files. */
#include <fnmatch.h>
#include <inttypes.h>

#include "cli/cmd.h"
#include "cli/http.h"
#include "cli/output.h"
#include "cli/table.h"
#include "cli/transfer.h"

#define DEFAULT_FOLDER "/home/user"
#define DEPTH_MAX 64
#define SEARCH_DEPTH_DEFAULT 5

#define PATH_FLAG FLAG("path", 'p', FLAG_TEXT, "PATH", "The path in the sandbox", .required = true)
#define FOLDER_FLAG FLAG("path", 'p', FLAG_TEXT, "DIR", "The folder (default: " DEFAULT_FOLDER ")")

static int
handle_upload(struct invocation *inv, struct abx_error *err)
{
	auto_connection struct connection connection = { 0 };

	if (connection_open(&connection, inv, operand(inv, 0), err) < 0 ||
	    upload(&connection, operand(inv, 1), operand(inv, 2), err) < 0)
		return -1;
	output_success(NULL, "Uploaded %s to %s", operand(inv, 1), operand(inv, 2));
	return 0;
}

static int
handle_download(struct invocation *inv, struct abx_error *err)
{
	auto_connection struct connection connection = { 0 };

	if (connection_open(&connection, inv, operand(inv, 0), err) < 0 ||
	    download(&connection, operand(inv, 1), operand(inv, 2), err) < 0)
		return -1;
	if (!path_is_stdout(operand(inv, 2)))
		output_success(NULL, "Downloaded %s to %s", operand(inv, 1), operand(inv, 2));
	return 0;
}

/* The paths of the entries whose names match, one to a line, or in JSON as a member of result. */
static int
print_walk(const struct invocation *inv, int64_t depth, const char *pattern, const char *member, struct abx_error *err)
{
	const char *folder = flag_text(inv, "path", DEFAULT_FOLDER);
	auto_free char *query = xformat("depth=%" PRId64, depth);
	json_object *paths = js_array();
	auto_json json_object *result =
	    js_object(JS_STR("path", folder), JS_OPTIONAL(JS_STR("pattern", pattern)), JS_OWN(member, paths));
	auto_json json_object *listing = NULL;

	if (http_ask(inv, operand(inv, 0), &listing, err, "GET", "/files/list", folder, .query = query) < 0)
		return -1;
	js_foreach (entry, js_get(listing, "entries"))
		if (pattern == NULL || fnmatch(pattern, js_as_text(js_get(entry, "name")), 0) == 0)
			js_append(paths, js_ref(js_get(entry, "path")));
	if (output.json)
		output_json(result);
	else
		js_foreach (path, paths)
			output_line("%s", js_as_text(path));
	return 0;
}

static int
handle_list(struct invocation *inv, struct abx_error *err)
{
	auto_json json_object *listing = NULL;

	if (flag_given(inv, "recursive"))
		return print_walk(inv, DEPTH_MAX, NULL, "entries", err);
	if (http_ask(inv, operand(inv, 0), &listing, err, "GET", "/files/list",
		.path = flag_text(inv, "path", DEFAULT_FOLDER)) < 0)
		return -1;
	table_print_columns(js_get(listing, "entries"),
	    COLUMNS(COLUMN("name", "name"), COLUMN("type", "type"), COLUMN("size", "size")), NULL);
	return 0;
}

static int
handle_search(struct invocation *inv, struct abx_error *err)
{
	int64_t depth = flag_int(inv, "max-depth", SEARCH_DEPTH_DEFAULT);

	return print_walk(inv, depth, flag_text(inv, "pattern", NULL), "results", err);
}

static int
handle_stat(struct invocation *inv, struct abx_error *err)
{
	auto_json json_object *entry = NULL;

	if (http_ask(inv, operand(inv, 0), &entry, err, "GET", "/files/info", .path = flag_text(inv, "path", NULL)) < 0)
		return -1;

	auto_json json_object *shown = js_object(JS_REF("Name", js_get(entry, "name")),
	    JS_REF("Path", js_get(entry, "path")), JS_REF("Type", js_get(entry, "type")),
	    JS_REF("Size", js_get(entry, "size")), JS_OPTIONAL(JS_REF("Modified", js_get(entry, "modified"))),
	    JS_OPTIONAL(JS_REF("Target", js_get(entry, "symlink_target"))));
	output_record(shown);
	return 0;
}

static int
handle_mkdir(struct invocation *inv, struct abx_error *err)
{
	auto_json json_object *body = js_object(JS_REF("path", flag_value(inv, "path")));

	if (http_ask(inv, operand(inv, 0), NULL, err, "POST", "/files/mkdir", .body = body) < 0)
		return -1;
	output_success(NULL, "Made %s", flag_text(inv, "path", NULL));
	return 0;
}

static int
handle_rm(struct invocation *inv, struct abx_error *err)
{
	const char *path = flag_text(inv, "path", NULL);
	auto_free char *question = xformat("Remove %s and all that it holds?", path);

	if (!flag_given(inv, "yes") && output_can_ask() && output_confirm(question, err) < 0)
		return -1;
	if (http_ask(inv, operand(inv, 0), NULL, err, "DELETE", "/files", .path = path) < 0)
		return -1;
	output_success(NULL, "Removed %s", path);
	return 0;
}

static int
handle_mv(struct invocation *inv, struct abx_error *err)
{
	const char *source = flag_text(inv, "source", NULL), *destination = flag_text(inv, "dest", NULL);
	auto_json json_object *body = js_object(JS_STR("source", source), JS_STR("destination", destination));

	if (http_ask(inv, operand(inv, 0), NULL, err, "POST", "/files/move", .body = body) < 0)
		return -1;
	output_success(NULL, "Moved %s to %s", source, destination);
	return 0;
}

const struct command cmd_upload = {
	.name = "upload",
	.summary = "Copy a file or folder into a sandbox",
	.details = "A folder's contents go into REMOTE. A file becomes REMOTE, or goes into it if that is a folder.\n"
		   "LOCAL may be - for stdin.",
	OPERANDS("ID LOCAL REMOTE", 3),
	.handler = handle_upload,
};

const struct command cmd_download = {
	.name = "download",
	.summary = "Copy a file or folder out of a sandbox",
	.details = "A folder's contents go into LOCAL. A file becomes LOCAL, or goes into it if that is a folder.\n"
		   "LOCAL may be - for stdout.",
	OPERANDS("ID REMOTE LOCAL", 3),
	.handler = handle_download,
};

static const struct command files_list = { "list", "List a folder", ID_OPERAND, .handler = handle_list,
	.flags = FLAGS(FOLDER_FLAG, FLAG("recursive", 'r', .help = "Print every path below it")) };

static const struct command files_stat = { "stat", "Show a file", ID_OPERAND, .handler = handle_stat,
	.flags = FLAGS(PATH_FLAG) };

static const struct command files_mkdir = { "mkdir", "Make a folder and its parents", ID_OPERAND,
	.handler = handle_mkdir, .flags = FLAGS(PATH_FLAG) };

static const struct command files_rm = { "rm", "Remove a file, or a folder with its contents", ID_OPERAND,
	.handler = handle_rm, .flags = FLAGS(PATH_FLAG, YES_FLAG) };

static const struct command files_mv = { "mv", "Move or rename a file or folder", ID_OPERAND, .handler = handle_mv,
	.flags = FLAGS(FLAG("source", 's', FLAG_TEXT, "PATH", "What to move", .required = true),
	    FLAG("dest", 'd', FLAG_TEXT, "PATH", "Its new path", .required = true)) };

static const struct command files_search = { "search", "Find files by name", ID_OPERAND, .handler = handle_search,
	.flags = FLAGS(FOLDER_FLAG, FLAG("pattern", 0, FLAG_TEXT, "GLOB", "Such as '*.py'", .required = true),
	    FLAG("max-depth", 0, FLAG_INT, "N", "How deep to look (default: 5)", .min = 1, .max = DEPTH_MAX)) };

const struct command cmd_files = {
	.name = "files",
	.summary = "Look at and arrange a sandbox's files",
	.subcommands = SUBCOMMANDS(&files_list, &files_stat, &files_mkdir, &files_rm, &files_mv, &files_search),
};
