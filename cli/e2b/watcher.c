#include "cli/e2b/watcher.h"

#include "cli/e2b/paths.h"
#include "cli/e2b/routes.h"
#include "cli/sse.h"
#include "epp/shell_verbs.h"

#define UNREAD_MAX 100000
#define LAST_WORDS_KEPT_MS (10 * 60 * 1000)
#define ID_SIZE 17

struct watcher {
	LIST_ENTRY(watcher) entry;
	struct memo *memo;
	char *root; /* with a slash at its end */
	bool recursive, includes_entries;
	struct sse sse;
	json_object *uploads; /* as keys, the paths whose events are still to come */
	json_object *unread;

	/* For polling. */
	char id[ID_SIZE];
	struct fiber *collector;
	bool ended;
	struct abx_error end;
};

#define auto_watcher __attribute__((cleanup(watcher_release)))

static void
watcher_release(struct watcher **slot)
{
	auto_free struct watcher *watcher = take(slot);

	if (watcher == NULL)
		return;
	LIST_REMOVE(watcher, entry);
	sse_release(&watcher->sse);
	js_release(&watcher->uploads);
	js_release(&watcher->unread);
	memo_release(&watcher->memo);
	free(watcher->root);
}

static struct watcher *
watcher_open(struct call *call, struct abx_error *err)
{
	bool recursive = false, includes_entries = false;
	const char *given = "";

	if (js_read(call->body, err, JS_FIELD("path", &given), JS_FIELD("recursive", &recursive),
		JS_FIELD("includeEntry", &includes_entries)) < 0 ||
	    paths_drop_default_user(call, err) < 0)
		return NULL;

	auto_free char *path = paths_absolute(call, given, err);
	auto_json json_object *entry = path != NULL ? paths_stat(call->engine, call->user, path, err) : NULL;
	if (entry == NULL)
		return NULL;
	if (!paths_is_folder(entry)) {
		error_set(err, ABX_BAD_PATH, "%s is not a directory", path);
		return NULL;
	}

	auto_watcher struct watcher *watcher = xalloc(sizeof(*watcher));
	*watcher = (struct watcher){ .memo = memo_ref(call->memo),
		.root = xformat("%s/", streq(path, "/") ? "" : path),
		.recursive = recursive,
		.includes_entries = includes_entries,
		.uploads = js_object(),
		.unread = js_array() };
	LIST_INSERT_HEAD(&call->memo->watchers, watcher, entry);
	watcher->sse.exchange = exchange_open(
	    call->engine, err, "GET", "/files/watch", .path = path, .query = recursive ? "recursive=true" : NULL);
	return watcher->sse.exchange != NULL ? take(&watcher) : NULL;
}

void
watcher_expect_upload(struct memo *memo, const char *path)
{
	struct watcher *watcher;

	LIST_FOREACH (watcher, &memo->watchers, entry)
		if (has_prefix(path, watcher->root) &&
		    (watcher->recursive || strchr(path + strlen(watcher->root), '/') == NULL))
			js_set(watcher->uploads, JS_BOOL(path, true));
}

static void
add_event(struct watcher *watcher, const char *type, const char *path, json_object *entry)
{
	js_append(watcher->unread,
	    js_object(JS_STR("name", has_prefix(path, watcher->root) ? path + strlen(watcher->root) : "."),
		JS_STR("type", type), JS_OPTIONAL(JS_REF("entry", entry))));
}

/* Of an upload as another user, which is to look like any other. */
static bool
is_draft(const char *path)
{
	return has_prefix(shell_verbs_name_in(path), SHELL_VERBS_DRAFT_PREFIX);
}

/* Wait for a change, and add it to the unread events: 1, or 0 once the folder is gone. */
static int
collect_change(struct watcher *watcher, struct abx_error *err)
{
	auto_json json_object *change = NULL, *entry = NULL;
	int found = sse_next(&watcher->sse, &change, err);

	if (found <= 0)
		return found < 0 || watcher->sse.ended ? found : error_set(err, ABX_CONNECTION, "the watch broke off");

	const char *type = js_as_text(js_get(change, "type")), *path = js_as_text(js_get(change, "path"));
	if (is_draft(path))
		return 1;
	if (streq(type, "renamed") && is_draft(js_as_text(js_get(change, "old_path"))))
		type = "created";

	bool is_written = streq(type, "modified") || (streq(type, "created") && js_has(watcher->uploads, path));
	js_remove(watcher->uploads, path);
	if (watcher->includes_entries && !streq(type, "deleted"))
		entry = paths_stat(&watcher->memo->engine, NULL, path, err); /* it may be gone again */
	if (streq(type, "deleted"))
		add_event(watcher, "EVENT_TYPE_REMOVE", path, NULL);
	if (streq(type, "renamed"))
		add_event(watcher, "EVENT_TYPE_RENAME", js_as_text(js_get(change, "old_path")), NULL);
	if (streq(type, "renamed") || streq(type, "created"))
		add_event(watcher, "EVENT_TYPE_CREATE", path, entry);
	if (is_written)
		add_event(watcher, "EVENT_TYPE_WRITE", path, entry);
	return 1;
}

static json_object *
take_unread(struct watcher *watcher)
{
	json_object *events = watcher->unread;

	watcher->unread = js_array();
	return events;
}

static int
handle_stream(struct call *call, struct abx_error *err)
{
	auto_watcher struct watcher *watcher = watcher_open(call, err);
	int found;

	if (watcher == NULL)
		return -1;
	call_open_messages(call, "{\"keepalive\":{}}");
	if (call_send(call, js_object(JS_OWN("start", js_object())), err) < 0)
		return -1;
	while ((found = collect_change(watcher, err)) > 0) {
		auto_json json_object *events = take_unread(watcher);

		js_foreach (event, events)
			if (call_send(call, js_object(JS_REF("filesystem", event)), err) < 0)
				return -1;
	}
	return found;
}

static void
collect(void *arg)
{
	auto_watcher struct watcher *watcher = arg;
	int found;

	while ((found = collect_change(watcher, &watcher->end)) > 0 && js_count(watcher->unread) < UNREAD_MAX)
		continue;
	if (found == 0)
		error_set(&watcher->end, ABX_NO_FILE, "the watched folder is gone");
	else if (found > 0)
		error_set(
		    &watcher->end, ABX_QUOTA, "the watch has ended, because %d events were left unread", UNREAD_MAX);
	exchange_release(&watcher->sse.exchange);
	watcher->ended = true;
	fiber_wait(-1, 0, LAST_WORDS_KEPT_MS);
}

static int
handle_create(struct call *call, struct abx_error *err)
{
	struct watcher *watcher = watcher_open(call, err);

	if (watcher == NULL)
		return -1;
	random_name(watcher->id, sizeof(watcher->id));
	watcher->collector = fiber_start(collect, watcher);
	return call_reply(call, 200, js_object(JS_STR("watcherId", watcher->id)));
}

static struct watcher *
find(struct call *call, struct abx_error *err)
{
	struct watcher *watcher;
	const char *id;

	if (js_read(call->body, err, JS_FIELD("watcherId", &id, .required = true)) < 0)
		return NULL;
	LIST_FOREACH (watcher, &call->memo->watchers, entry)
		if (streq(watcher->id, id))
			return watcher;
	error_set(err, ABX_NO_RESOURCE, "the sandbox has no such watcher: %.80s", id);
	return NULL;
}

static int
handle_poll(struct call *call, struct abx_error *err)
{
	struct watcher *watcher = find(call, err);

	if (watcher == NULL)
		return -1;
	if (!watcher->ended || js_count(watcher->unread) > 0)
		return call_reply(call, 200, js_object(JS_OWN("events", take_unread(watcher))));
	*err = watcher->end;
	return -1;
}

static int
handle_remove(struct call *call, struct abx_error *err)
{
	struct watcher *watcher = find(call, err);

	if (watcher == NULL)
		return -1;
	watcher->id[0] = '\0';
	fiber_cancel(watcher->collector);
	return call_reply(call, 200, js_object());
}

const struct call_route watcher_routes[] = {
	{ "POST", "/filesystem.Filesystem/WatchDir", CALL_STREAM, handle_stream },
	{ "POST", "/filesystem.Filesystem/CreateWatcher", CALL_UNARY, handle_create },
	{ "POST", "/filesystem.Filesystem/GetWatcherEvents", CALL_UNARY, handle_poll },
	{ "POST", "/filesystem.Filesystem/RemoveWatcher", CALL_UNARY, handle_remove },
	{ 0 },
};
