#include "plugins/envd/files.h"

#include "plugins/cloud/params.h"
#include "plugins/cloud/shell_files.h"
#include "plugins/envd/connect.h"

#define SERVICE "/filesystem.Filesystem/"
#define DEPTH_MAX 64
#define LINES_BLOCK (64 * KIB)
#define TREE_SILENCE_MS 120000 /* for work that grows with a tree */

/* Protobuf's JSON may give an enum by its name or by its number. */
static bool
is_enum(json_object *value, const char *name, int number)
{
	return js_is_number(value) ? js_as_number(value) == number : streq(js_as_text(value), name);
}

static json_object *
convert_entry(json_object *entry, struct abx_error *err)
{
	const char *name, *path, *mtime = NULL, *target = NULL;
	int64_t size = 0, mode = 0;

	if (js_read_text(entry, err, JS_FIELD("name", &name, .required = true),
		JS_FIELD("path", &path, .required = true), JS_FIELD("size", &size), JS_FIELD("mode", &mode),
		JS_FIELD("modifiedTime", &mtime), JS_FIELD("symlinkTarget", &target)) < 0) {
		error_recode(err, ABX_PROVIDER, "envd's description of a file");
		return NULL;
	}
	return js_object(JS_STR("name", name), JS_STR("path", path),
	    JS_STR("type", is_enum(js_get(entry, "type"), "FILE_TYPE_DIRECTORY", 2) ? "directory" : "file"),
	    JS_INT("size", size), JS_INT("mode", mode & 07777), JS_OPTIONAL(JS_STR("mtime", mtime)),
	    JS_OPTIONAL(JS_STR("symlink_target", target)), JS_OPTIONAL(JS_REF("owner", js_get(entry, "owner"))),
	    JS_OPTIONAL(JS_REF("group", js_get(entry, "group"))));
}

json_object *
files_describe(const struct envd *envd, const char *path, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *answer = connect_unary(envd,
	    &(struct connect_call){ SERVICE "Stat", js_object(JS_STR("path", path)), call, .repeat = CLOUD_SAFE }, err);

	return answer != NULL ? convert_entry(js_get(answer, "entry"), err) : NULL;
}

char *
files_find_folder(const struct envd *envd, const char *path, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *entry = files_describe(envd, path, call, err);

	if (entry != NULL && streq(js_as_string(js_get(entry, "type")), "directory"))
		return xstrdup(js_as_string(js_get(entry, "path")));
	if (entry != NULL)
		error_set(err, ABX_BAD_PATH, "%s is not a directory", path);
	return NULL;
}

int
files_stat(const struct envd *envd, struct epp_call *call, struct abx_error *err)
{
	const char *path;

	return params_path(call, &path, err) < 0 || (call->result = files_describe(envd, path, call, err)) == NULL ? -1
														   : 0;
}

static int
send_entries(struct epp_call *call, json_object *entries, struct abx_error *err)
{
	auto_buf struct buf lines = { 0 };

	js_foreach (listed, entries) {
		auto_json json_object *entry = convert_entry(listed, err);

		if (entry == NULL)
			return -1;
		buf_printf(&lines, "%s\n", js_print(entry, NULL));
		if (lines.len >= LINES_BLOCK && epp_write(call, EPP_OUT, lines.data, lines.len, err) < 0)
			return -1;
		lines.len = lines.len >= LINES_BLOCK ? 0 : lines.len;
	}
	return epp_write(call, EPP_OUT, buf_text(&lines), lines.len, err);
}

int
files_walk(const struct envd *envd, struct epp_call *call, struct abx_error *err)
{
	const char *path;
	int64_t depth = 1;

	if (params_path(call, &path, err) < 0 ||
	    js_read(call->params, err, JS_FIELD("depth", &depth, .min = 1, .max = DEPTH_MAX)) < 0)
		return -1;

	auto_json json_object *answer = connect_unary(envd,
	    &(struct connect_call){ SERVICE "ListDir", js_object(JS_STR("path", path), JS_INT("depth", depth)), call,
		CLOUD_SAFE, .silence_ms = TREE_SILENCE_MS },
	    err);
	if (answer == NULL)
		return -1;

	/* Some servers list a missing folder as an empty one. */
	json_object *entries = js_get(answer, "entries");
	auto_free char *folder = js_count(entries) == 0 ? files_find_folder(envd, path, call, err) : NULL;
	if (js_count(entries) == 0 && folder == NULL)
		return -1;
	return epp_open(call, NULL, err) < 0 ? -1 : send_entries(call, entries, err);
}

int
files_mkdir(const struct envd *envd, struct epp_call *call, struct abx_error *err)
{
	auto_reply struct cloud_reply reply = { 0 };
	const char *path;

	if (params_path(call, &path, err) < 0)
		return -1;
	if (connect_tell(envd,
		&(struct connect_call){
		    SERVICE "MakeDir", js_object(JS_STR("path", path)), call, CLOUD_SAFE, .reply = &reply },
		err) == 0)
		return 0;
	/* envd's already_exists is only ever said of a folder. */
	return reply.status == 409 && err->code == ABX_BAD_PATH ? 0 : -1;
}

int
files_move(const struct envd *envd, struct epp_call *call, struct abx_error *err)
{
	const char *source, *destination;

	if (js_read(call->params, err, JS_FIELD("source", &source, .required = true),
		JS_FIELD("destination", &destination, .required = true)) < 0)
		return -1;
	return connect_tell(envd,
	    &(struct connect_call){
		SERVICE "Move", js_object(JS_STR("source", source), JS_STR("destination", destination)), .call = call },
	    err);
}

int
files_erase(const struct envd *envd, const char *path, struct abx_error *err)
{
	return connect_tell(envd,
	    &(struct connect_call){ SERVICE "Remove", js_object(JS_STR("path", path)), .repeat = CLOUD_SAFE,
		.silence_ms = TREE_SILENCE_MS },
	    err);
}

int
files_remove(const struct envd *envd, struct epp_call *call, struct abx_error *err)
{
	const char *path;

	if (params_path(call, &path, err) < 0 || shell_verbs_check_removable(path, err) < 0)
		return -1;
	return files_erase(envd, path, err);
}

/* envd does not pair the two names of a rename, so one is deleted and the other created. */
static const char *
event_type(json_object *type)
{
	if (is_enum(type, "EVENT_TYPE_CREATE", 1))
		return "created";
	if (is_enum(type, "EVENT_TYPE_REMOVE", 3) || is_enum(type, "EVENT_TYPE_RENAME", 4))
		return "deleted";
	return "modified";
}

/* 1 once the watched folder itself has gone. */
static int
report_event(struct epp_call *call, const char *folder, json_object *event, struct abx_error *err)
{
	const char *name = js_as_string(js_get(event, "name")), *type = event_type(js_get(event, "type"));

	if (name == NULL ||
	    has_prefix(strrchr(name, '/') != NULL ? strrchr(name, '/') + 1 : name, SHELL_VERBS_DRAFT_PREFIX))
		return 0;

	bool is_itself = streq(name, ".");
	auto_free char *path = is_itself ? xstrdup(folder) : xformat("%s/%s", streq(folder, "/") ? "" : folder, name);
	auto_json json_object *report = js_object(JS_STR("type", type), JS_STR("path", path));
	auto_free char *line = xformat("%s\n", js_print(report, NULL));
	return epp_write(call, EPP_OUT, line, strlen(line), err) < 0 ? -1 : is_itself && streq(type, "deleted");
}

int
files_watch(const struct envd *envd, struct epp_call *call, struct abx_error *err)
{
	auto_connect struct connect_stream stream = { 0 };
	auto_free char *folder = NULL;
	const char *path;
	bool recursive = false;
	int status = 0;

	if (params_path(call, &path, err) < 0 || js_read(call->params, err, JS_FIELD("recursive", &recursive)) < 0 ||
	    (folder = files_find_folder(envd, path, call, err)) == NULL ||
	    connect_open(&stream, envd,
		&(struct connect_call){ SERVICE "WatchDir",
		    js_object(JS_STR("path", folder), JS_BOOL("recursive", recursive)), call, .repeat = CLOUD_SAFE },
		err) < 0)
		return -1;
	while (status == 0) {
		auto_json json_object *message = NULL;
		enum connect_outcome outcome = connect_next(&stream, CONNECT_NO_DEADLINE, &message, err);

		if (outcome != CONNECT_MESSAGE)
			return outcome == CONNECT_FAILED ? -1 : error_set(err, ABX_CONNECTION, "envd ended the watch");
		status = js_has(message, "start") ? epp_open(call, NULL, err)
						  : report_event(call, folder, js_get(message, "filesystem"), err);
	}
	return status < 0 ? -1 : 0;
}
