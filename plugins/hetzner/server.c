#include "plugins/hetzner/server.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "epp/text.h"
#include "plugins/hetzner/folder.h"

#define CHANGE_LIMIT_MS 120000
#define SWEEP_PERIOD_MS 600000
#define SWEEP_RETRY_MS 30000

/* In the order of deletion: a firewall cannot go before its server. */
enum { SERVERS };
static const struct {
	const char *name, *singular;
} kinds[] = { [SERVERS] = { "servers", "server" }, { "ssh_keys", "key" }, { "firewalls", "firewall" } };

static _Atomic int64_t sweep_due_ms;

/* A prune often starts the provider, and so a sweep.  It waits for that one, and tells what went. */
static pthread_mutex_t sweep_lock = PTHREAD_MUTEX_INITIALIZER;
static json_object *last_swept;

static void
sweep_by(int64_t when_ms)
{
	int64_t due_ms = sweep_due_ms;

	while (when_ms < due_ms && !atomic_compare_exchange_weak(&sweep_due_ms, &due_ms, when_ms))
		continue;
}

static json_object *
list_named(const char *kind, const char *id, struct epp_call *call, struct abx_error *err)
{
	auto_free char *name = xformat(API_NAME_PREFIX "%s", id);

	return folder_id_valid(id) ? api_list(kind, name, NULL, call, err) : js_array();
}

const char *
server_sandbox_id(json_object *item)
{
	const char *name = cloud_text(item, "name");

	return has_prefix(name, API_NAME_PREFIX) ? name + strlen(API_NAME_PREFIX) : "";
}

int
server_find(const char *id, struct epp_call *call, json_object **ret_server, struct abx_error *err)
{
	auto_json json_object *servers = list_named("servers", id, call, err);

	if (js_count(servers) > 0)
		*ret_server = js_ref(js_at(servers, 0));
	return servers != NULL ? 0 : -1;
}

json_object *
server_labels(int64_t expires_ms)
{
	int64_t seconds = expires_ms / 1000 + 1;
	auto_free char *text = xformat("%" PRId64, seconds);

	return api_labels(LABEL_EXPIRES, text);
}

int
server_set_expiry(json_object *server, int64_t expires_ms, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *ours = server_labels(expires_ms);
	json_object *labels = js_copy(js_get(server, "labels")); /* a PUT replaces them all, the user's too */
	auto_json json_object *body = js_object(JS_OWN("labels", labels));

	js_set(labels, JS_REF(LABEL_EXPIRES, js_get(ours, LABEL_EXPIRES)));

	auto_json json_object *changed =
	    api_change(&(struct cloud_request){ "PUT", "/servers/{}", CLOUD_ARGS(cloud_text(server, "id")),
			   .json = body, .call = call },
		CHANGE_LIMIT_MS, err);
	sweep_by(expires_ms);
	return changed != NULL ? 0 : -1;
}

int
server_destroy(const char *id, struct abx_error *err)
{
	int count = 0;

	for (size_t i = 0; i < countof(kinds); i++) {
		auto_json json_object *items = list_named(kinds[i].name, id, NULL, err);

		if (items == NULL || (js_count(items) > 0 && api_delete(kinds[i].name, js_at(items, 0), err) < 0)) {
			sweep_by(wall_ms() + SWEEP_RETRY_MS);
			return -1;
		}
		count += js_count(items) > 0;
	}
	return count;
}

struct sweep {
	int64_t now_ms; /* from before any listing, so that a renewal in the meantime came too late anyway */
	bool dry_run, failed;
	json_object *kept; /* the servers that stay, by id */
	json_object *items;
};

/* Why an item is of no more use, or NULL.  A key or firewall expires with the time allowed for the create. */
static const char *
judge(const struct sweep *sweep, const char *id, json_object *item)
{
	enum folder_state state = folder_state(id);
	int64_t expires;

	if (state == FOLDER_CREATING || js_has(sweep->kept, id) ||
	    !text_to_int(cloud_text(js_get(item, "labels"), LABEL_EXPIRES), &expires) || expires > INT64_MAX / 1000 ||
	    expires < 0)
		return NULL;
	if (state == FOLDER_ABANDONED)
		return "its sandbox's creation was cut short";
	if (expires * 1000 <= sweep->now_ms || (state == FOLDER_WHOLE && !folder_has_login(id)))
		return "its sandbox has ended";
	sweep_by(expires * 1000);
	return NULL;
}

static void
sweep_item(struct sweep *sweep, size_t kind, json_object *item, struct abx_error *err)
{
	const char *id = server_sandbox_id(item), *reason = folder_id_valid(id) ? judge(sweep, id, item) : NULL;
	struct abx_error failure;

	/* One item that cannot be deleted, such as a protected server, must not keep the others running. */
	if (reason != NULL && !sweep->dry_run && api_delete(kinds[kind].name, item, &failure) < 0) {
		*err = failure;
		sweep->failed = true;
		reason = NULL;
	}
	if (reason != NULL)
		js_append(sweep->items,
		    js_object(JS_STR("kind", kinds[kind].singular), JS_STR("id", cloud_text(item, "name")),
			JS_STR("reason", reason)));
	if (kind == SERVERS && reason == NULL)
		js_set(sweep->kept, JS_NULL(id));
	else if (kind == SERVERS && !sweep->dry_run)
		folder_remove_login(id);
}

static int
sweep_all(bool dry_run, json_object *swept, struct abx_error *err)
{
	auto_json json_object *kept = js_object();
	struct sweep sweep = { wall_ms(), dry_run, .kept = kept, .items = swept };

	for (size_t kind = 0; kind < countof(kinds); kind++) {
		struct abx_error failure;
		auto_json json_object *items = api_list(kinds[kind].name, NULL, NULL, NULL, &failure);

		if (items == NULL) {
			*err = failure;
			return -1;
		}
		js_foreach (item, items)
			sweep_item(&sweep, kind, item, err);
	}
	return sweep.failed ? -1 : 0;
}

int
server_prune(struct epp_call *call, struct abx_error *err)
{
	bool dry_run = false;

	if (js_read(call->params, err, JS_FIELD("dry_run", &dry_run)) < 0)
		return -1;
	pthread_mutex_lock(&sweep_lock);

	json_object *items = !dry_run && last_swept != NULL ? take(&last_swept) : js_array();
	int status = sweep_all(dry_run, items, err);
	pthread_mutex_unlock(&sweep_lock);
	call->result = js_object(JS_OWN("items", items));
	return status;
}

static void *
sweep_when_due(void *)
{
	for (;; sleep(1)) {
		struct abx_error err;

		if (wall_ms() < sweep_due_ms)
			continue;
		sweep_due_ms = wall_ms() + SWEEP_PERIOD_MS;
		pthread_mutex_lock(&sweep_lock);
		js_release(&last_swept);
		last_swept = js_array();
		if (sweep_all(false, last_swept, &err) < 0) {
			fprintf(stderr, "expired servers may still be running: %s\n", err.msg);
			sweep_by(wall_ms() + SWEEP_RETRY_MS);
		}
		pthread_mutex_unlock(&sweep_lock);
		folder_sweep();
	}
	return NULL;
}

int
server_start_sweeping(struct abx_error *err)
{
	pthread_t sweeper;

	errno = pthread_create(&sweeper, NULL, sweep_when_due, NULL);
	return errno != 0 ? error_errno(err, ABX_PROVIDER, "cannot start a thread") : 0;
}
