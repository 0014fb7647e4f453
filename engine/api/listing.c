#include "engine/api/listing.h"

#include "engine/state/record.h"

#define DEPTH_MAX 64
#define LISTING_MAX (64 * MIB)

struct listing {
	struct buf body;
	size_t count;
	int64_t depth;
	struct lines walked;

	/* Without files.walk: the folders found so far, of which those before level_end are at the present depth. */
	struct strv folders;
	size_t next_folder, level_end;
};

static void
listing_release(void *state)
{
	struct listing *listing = state;

	buf_release(&listing->body);
	buf_release(&listing->walked.pending);
	strv_release(&listing->folders);
}

static int
add_entry(struct request *req, json_object *info, struct abx_error *err)
{
	struct listing *listing = req->state;

	buf_add_text(&listing->body, listing->count++ > 0 ? "," : "");
	js_write(&listing->body, info);
	if (listing->body.len <= LISTING_MAX)
		return 0;
	error_set(err, ABX_BAD_VALUE, "the listing is over the limit of %zu MiB", LISTING_MAX / MIB);
	return error_suggest(err, "List a smaller folder or less \"depth\", or run find in the sandbox.");
}

static void
reply_listing(struct request *req)
{
	struct listing *listing = req->state;

	buf_add_text(&listing->body, "]}");
	http_reply(req->http, 200, "application/json", &listing->body);
}

static int
add_walked(struct request *req, json_object *entry, struct abx_error *err)
{
	auto_json json_object *info = record_file_info(entry, err);

	return info == NULL ? -1 : add_entry(req, info, err);
}

static void
on_walked(enum epp_channel, const char *bytes, size_t len, void *arg)
{
	struct request *req = arg;
	struct abx_error err;

	if (request_each_line(req, &((struct listing *)req->state)->walked, bytes, len, add_walked, &err) < 0)
		request_fail(req, &err);
}

static void
on_walk_done(json_object *, const struct abx_error *err, void *arg)
{
	struct request *req = arg;
	struct listing *listing = req->state;
	struct abx_error fault;

	if (err == NULL && listing->walked.pending.len == 0) {
		reply_listing(req);
		return;
	}
	error_set(&fault, ABX_BAD_VALUE, "the last entry has no end");
	request_fail_answer(req, err, &fault);
}

static op_done_fn on_folder;

static int
list_next_folder(struct request *req)
{
	struct listing *listing = req->state;

	if (listing->next_folder == listing->folders.count) {
		reply_listing(req);
		return 0;
	}
	if (listing->next_folder == listing->level_end) {
		listing->level_end = listing->folders.count;
		listing->depth--;
	}
	return request_call(req, "files.list",
	    request_params(req, JS_STR("path", listing->folders.items[listing->next_folder++])), on_folder);
}

static void
on_folder(json_object *result, const struct abx_error *err, void *arg)
{
	struct request *req = arg;
	struct listing *listing = req->state;
	struct abx_error fault;
	auto_json json_object *entries = err == NULL ? record_list(result, "entries", record_file_info, &fault) : NULL;

	if (entries == NULL) {
		request_fail_answer(req, err, &fault);
		return;
	}
	js_foreach (info, entries) {
		const char *path = js_as_string(js_get(info, "path"));

		if (add_entry(req, info, &fault) < 0) {
			request_fail(req, &fault);
			return;
		}
		if (listing->depth > 0 && is_set(path) && streq(js_as_string(js_get(info, "type")), "directory") &&
		    js_get(info, "symlink_target") == NULL)
			strv_push(&listing->folders, xstrdup(path));
	}
	list_next_folder(req);
}

int
listing_start(struct request *req, struct abx_error *err)
{
	static const struct flow_sink sink = { .data = on_walked, .done = on_walk_done };
	struct listing *listing = request_new_state(req, sizeof(*listing), listing_release);
	const char *path = NULL;

	listing->depth = 1;
	if (js_read_text(req->query, err, JS_FIELD("path", &path),
		JS_FIELD("depth", &listing->depth, .min = 1, .max = DEPTH_MAX)) < 0)
		return -1;
	if (!is_set(path))
		path = "/";
	buf_add_text(&listing->body, "{\"entries\":[");
	if (!(req->child->capabilities & EPP_FILES_WALK)) {
		strv_push(&listing->folders, xstrdup(path));
		return list_next_folder(req);
	}

	auto_json json_object *params = request_params(req, JS_STR("path", path), JS_INT("depth", listing->depth));
	req->flow.sink = &sink;
	return flow_start_piped(
	    &req->flow, req->child, "files.walk", params, FLOW_PIPE(EPP_OUT), child_call_timeout_ms(req->child), err);
}
