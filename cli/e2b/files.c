/* envd's service filesystem.Filesystem, but for watching. */
#include "cli/e2b/paths.h"
#include "cli/e2b/routes.h"

#define DEPTH_MAX 64

/* An empty path is the user's own folder. */
static int
read_path(struct call *call, const char **ret_path, struct abx_error *err)
{
	*ret_path = NULL;
	if (js_read(call->body, err, JS_FIELD("path", ret_path)) < 0)
		return -1;
	if (!is_set(*ret_path))
		*ret_path = ".";
	return paths_require_default_user(call, "files", err);
}

static int
reply_entry(struct call *call, const char *path, struct abx_error *err)
{
	json_object *entry = paths_stat(call->engine, path, err);

	return entry == NULL ? -1 : call_reply(call, 200, js_object(JS_OWN("entry", entry)));
}

static int
handle_stat(struct call *call, struct abx_error *err)
{
	const char *path;

	return read_path(call, &path, err) < 0 ? -1 : reply_entry(call, path, err);
}

static int
handle_list(struct call *call, struct abx_error *err)
{
	auto_json json_object *answer = NULL;
	struct buf text = { 0 };
	int64_t depth = 1;
	const char *path;

	if (read_path(call, &path, err) < 0 ||
	    js_read_text(call->body, err, JS_FIELD("depth", &depth, .max = UINT32_MAX)) < 0)
		return -1;

	auto_free char *query = xformat("depth=%zu", min_size(depth ?: 1, DEPTH_MAX));
	if (http_call(call->engine, &answer, err, "GET", "/files/list", .path = path, .query = query) < 0)
		return -1;
	buf_add_text(&text, "{\"entries\":[");
	js_foreach (info, js_get(answer, "entries")) {
		auto_json json_object *entry = paths_entry(info);

		buf_add_text(&text, info_index > 0 ? "," : "");
		js_write(&text, entry);
	}
	buf_add_text(&text, "]}");
	return call_reply_text(call, 200, "application/json", &text);
}

static int
handle_make_folder(struct call *call, struct abx_error *err)
{
	const char *path;

	if (read_path(call, &path, err) < 0)
		return -1;

	auto_json json_object *existing = paths_stat(call->engine, path, err), *body = js_object(JS_STR("path", path));
	if (existing != NULL && paths_is_folder(existing))
		return error_set(err, ABX_CONFLICT, "the directory already exists: %s", path);
	return http_call(call->engine, NULL, err, "POST", "/files/mkdir", .body = body) < 0
	    ? -1
	    : reply_entry(call, path, err);
}

static int
handle_move(struct call *call, struct abx_error *err)
{
	const char *source, *destination;

	if (js_read(call->body, err, JS_FIELD("source", &source, .required = true),
		JS_FIELD("destination", &destination, .required = true)) < 0 ||
	    paths_require_default_user(call, "files", err) < 0)
		return -1;

	auto_json json_object *body = js_object(JS_STR("source", source), JS_STR("destination", destination));
	if (http_call(call->engine, NULL, err, "POST", "/files/move", .body = body) < 0)
		return -1;
	return reply_entry(call, destination, err);
}

static int
handle_remove(struct call *call, struct abx_error *err)
{
	const char *path;

	if (js_read(call->body, err, JS_FIELD("path", &path, .required = true)) < 0 ||
	    paths_require_default_user(call, "files", err) < 0 ||
	    (http_call(call->engine, NULL, err, "DELETE", "/files", .path = path) < 0 && err->code != ABX_NO_FILE))
		return -1;
	return call_reply(call, 200, js_object());
}

const struct call_route files_routes[] = {
	{ "POST", "/filesystem.Filesystem/Stat", CALL_UNARY, handle_stat },
	{ "POST", "/filesystem.Filesystem/ListDir", CALL_UNARY, handle_list },
	{ "POST", "/filesystem.Filesystem/MakeDir", CALL_UNARY, handle_make_folder },
	{ "POST", "/filesystem.Filesystem/Move", CALL_UNARY, handle_move },
	{ "POST", "/filesystem.Filesystem/Remove", CALL_UNARY, handle_remove },
	{ 0 },
};
