/* envd's service filesystem.Filesystem, but for watching. */
#include "cli/e2b/as_user.h"
#include "cli/e2b/errand.h"
#include "cli/e2b/paths.h"
#include "cli/e2b/routes.h"
#include "epp/shell_verbs.h"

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
	return paths_drop_default_user(call, err);
}

static int
reply_entry(struct call *call, const char *path, struct abx_error *err)
{
	json_object *entry = paths_stat(call->engine, call->user, path, err);

	return entry == NULL ? -1 : call_reply(call, 200, js_object(JS_OWN("entry", entry)));
}

static int
handle_stat(struct call *call, struct abx_error *err)
{
	const char *path;

	return read_path(call, &path, err) < 0 ? -1 : reply_entry(call, path, err);
}

/* The engine's listing, entry by entry: as one tree it would take kilobytes of memory for each. */
struct listing {
	struct buf entry, out;
	size_t count;
	int depth; /* of braces */
	bool in_string, escaped;
};

static int
convert_entry(struct listing *listing, struct abx_error *err)
{
	auto_json json_object *info = js_parse(listing->entry.data, listing->entry.len, err);

	if (info == NULL)
		return error_recode(err, ABX_INTERNAL, "the engine's listing");

	auto_json json_object *entry = paths_entry(info);
	buf_add_text(&listing->out, listing->count++ > 0 ? "," : "");
	js_write(&listing->out, entry);
	listing->entry.len = 0;
	return 0;
}

static int
convert_entries(struct listing *listing, const char *bytes, size_t len, struct abx_error *err)
{
	for (const char *at = bytes; at < bytes + len; at++) {
		listing->in_string ^= *at == '"' && !listing->escaped;
		listing->escaped = *at == '\\' && !listing->escaped;
		listing->depth += *at == '{' && !listing->in_string;
		if (listing->depth > 1)
			buf_add_byte(&listing->entry, *at);
		if (*at == '}' && !listing->in_string && --listing->depth == 1 && convert_entry(listing, err) < 0)
			return -1;
	}
	return 0;
}

static int
relay_listing(struct call *call, struct exchange *exchange, struct abx_error *err)
{
	struct listing listing = { 0 };
	const void *bytes;
	ssize_t len;

	call_stream(call, "application/json", -1);
	buf_add_text(&listing.out, "{\"entries\":[");
	while ((len = exchange_read(exchange, &bytes, err)) > 0 && convert_entries(&listing, bytes, len, err) == 0 &&
	    call_write(call, listing.out.data, listing.out.len, err) == 0)
		listing.out.len = 0;
	buf_release(&listing.entry);
	buf_release(&listing.out);
	return len != 0 ? -1 : call_write(call, "]}", 2, err);
}

static int
handle_list(struct call *call, struct abx_error *err)
{
	int64_t depth = 1;
	const char *path;

	if (read_path(call, &path, err) < 0 ||
	    js_read_text(call->body, err, JS_FIELD("depth", &depth, .max = UINT32_MAX)) < 0)
		return -1;

	auto_free char *levels = xformat("%zu", min_size(depth ?: 1, DEPTH_MAX)), *query = xformat("depth=%s", levels);
	if (call->user != NULL)
		return as_user_list(call, path, levels, paths_entry, err);

	auto_exchange struct exchange *exchange =
	    exchange_open(call->engine, err, "GET", "/files/list", .path = path, .query = query);
	return exchange == NULL ? -1 : relay_listing(call, exchange, err);
}

/* The errand and the request do the same. */
static int
change(struct call *call, const char *const *errand, const struct http_request *request, struct abx_error *err)
{
	if (call->user != NULL)
		return errand_run(call->engine, call->user, errand, NULL, err);
	return http_send(call->engine, request, NULL, err);
}

static int
handle_make_folder(struct call *call, struct abx_error *err)
{
	const char *path;

	if (read_path(call, &path, err) < 0)
		return -1;

	auto_json json_object *existing = paths_stat(call->engine, call->user, path, err);
	auto_json json_object *body = js_object(JS_STR("path", path));
	const struct http_request request = { "POST", "/files/mkdir", .body = body };
	if (existing != NULL && paths_is_folder(existing))
		return error_set(err, ABX_CONFLICT, "the directory already exists: %s", path);
	return change(call, JS_CHOICES("make_folder", path), &request, err) < 0 ? -1 : reply_entry(call, path, err);
}

static int
handle_move(struct call *call, struct abx_error *err)
{
	const char *source, *destination;

	if (js_read(call->body, err, JS_FIELD("source", &source, .required = true),
		JS_FIELD("destination", &destination, .required = true)) < 0 ||
	    paths_drop_default_user(call, err) < 0)
		return -1;

	auto_json json_object *body = js_object(JS_STR("source", source), JS_STR("destination", destination));
	const struct http_request request = { "POST", "/files/move", .body = body };
	if (change(call, JS_CHOICES("move", source, destination), &request, err) < 0)
		return -1;
	return reply_entry(call, destination, err);
}

static int
handle_remove(struct call *call, struct abx_error *err)
{
	const char *path;

	if (js_read(call->body, err, JS_FIELD("path", &path, .required = true)) < 0 ||
	    paths_drop_default_user(call, err) < 0 || shell_verbs_check_removable(path, err) < 0)
		return -1;

	const struct http_request request = { "DELETE", "/files", .path = path };
	if (change(call, JS_CHOICES("remove", path), &request, err) < 0 && err->code != ABX_NO_FILE)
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
