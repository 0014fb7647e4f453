#include "engine/supervisor/child.h"

#include "engine/supervisor/metrics.h"
#include "engine/supervisor/process.h"
#include "engine/system/log.h"

#define RUNNING_MAX 256
#define EARLY_DEATH_MS 2000
#define BACK_OFF_FIRST_MS 50
#define BACK_OFF_MAX_MS 2000

/* The children that have a process, least recently used first. */
static TAILQ_HEAD(, child) running = TAILQ_HEAD_INITIALIZER(running);
static size_t running_count;
static TAILQ_HEAD(, child) all = TAILQ_HEAD_INITIALIZER(all);

static struct rpc_peer *
detach_process(struct child *child)
{
	TAILQ_REMOVE(&running, child, entry);
	running_count--;
	child->state = CHILD_STOPPED;
	return take(&child->peer);
}

static void
close_process(struct child *child)
{
	op_cancel(&child->handshake);
	if (child->peer != NULL)
		rpc_close(detach_process(child));
}

static void
wake_waiters(struct child *child, const struct abx_error *err)
{
	child_ref(child);
	op_queue_finish(&child->waiters, NULL, err);
	child_release(&child);
}

static void
schedule_start(struct child *child)
{
	int64_t wait_ms = child->launch->not_before_ms - monotonic_ms();

	child->state = CHILD_BACKING_OFF;
	timer_start(&child->back_off, wait_ms > 0 ? wait_ms : 0);
}

static void
on_lost(const struct abx_error *err, void *arg)
{
	struct child *child = arg;
	struct launch *launch = child->launch;
	bool was_ready = child->state == CHILD_READY;

	metrics_count_provider(launch->plugin->manifest->id, PROVIDER_FAILED);
	child->was_lost = true;
	free(child->last_error);
	child->last_error = xformat("[%s] %s", error_kinds[err->code].code, err->msg);

	/* One death is bad luck, and costs no wait. */
	launch->early_deaths = monotonic_ms() - child->started_ms < EARLY_DEATH_MS ? launch->early_deaths + 1 : 0;
	if (launch->early_deaths > 1)
		launch->not_before_ms = monotonic_ms() +
		    (int64_t)min_size(BACK_OFF_FIRST_MS << min_size(launch->early_deaths - 2, 8), BACK_OFF_MAX_MS);
	detach_process(child);

	/* Those who waited for a start get the handshake's error; those who waited out a doubt get a new process. */
	if (was_ready && !TAILQ_EMPTY(&child->waiters))
		schedule_start(child);
}

static void
on_recovered(void *arg)
{
	struct child *child = arg;

	if (child->state == CHILD_READY)
		wake_waiters(child, NULL);
}

static bool
same_names(json_object *a, json_object *b)
{
	js_foreach (name, a)
		if (!js_contains(b, js_as_text(name)))
			return false;
	return js_is(b, json_type_array) && js_count(a) == js_count(b);
}

static int
check_contract(const struct manifest *manifest, json_object *result, struct abx_error *err)
{
	json_object *operations;
	int64_t version;

	if (js_read(result, err,
		JS_FIELD("operation_contract_version", &version, .required = true, .min = EPP_CONTRACT_VERSION,
		    .max = EPP_CONTRACT_VERSION),
		JS_FIELD("operations", &operations, .required = true, .shape = JS_OBJECT)) < 0)
		return -1;
	js_foreach_member (consumer, manifest->operations)
		if (!same_names(consumer.value, js_get(operations, consumer.key)))
			return error_set(
			    err, ABX_BAD_VALUE, "\"operations.%s\" differs from the manifest's", consumer.key);
	return 0;
}

static int
accept_handshake(struct child *child, json_object *result, struct abx_error *err)
{
	const struct manifest *manifest = child->launch->plugin->manifest;
	json_object *features = NULL, *extensions = NULL;

	if (!streq(js_as_text(js_get(result, "protocol")), EPP_PROTOCOL))
		return error_set(err, ABX_VERSION, "the provider %s does not speak " EPP_PROTOCOL, manifest->id);
	if (js_read(result, err, JS_FIELD("features", &features, .shape = JS_ARRAY),
		JS_FIELD("extensions", &extensions, .shape = JS_ARRAY)) < 0 ||
	    (manifest->operations != NULL && check_contract(manifest, result, err) < 0))
		return error_recode(err, ABX_PROTOCOL, "the handshake of the provider %s", manifest->id);

	uint64_t claimed = js_count(features) > 0 ? epp_capabilities_from_names(features) & EPP_FEATURES : EPP_FEATURES;
	child->capabilities =
	    manifest->possible & (claimed | (epp_capabilities_from_names(extensions) & EPP_EXTENSIONS));
	if (child->capabilities & EPP_CONCURRENT)
		rpc_set_concurrent(child->peer);
	child->lacks_connect = false;
	child->generation++;
	child->state = CHILD_READY;
	return 0;
}

static void
on_handshake(json_object *result, const struct abx_error *err, void *arg)
{
	struct child *child = arg;
	struct abx_error refusal;

	if (err == NULL && accept_handshake(child, result, &refusal) < 0)
		err = &refusal;
	if (err != NULL && child->peer != NULL)
		rpc_abort(child->peer, err->code, "failed its handshake");
	wake_waiters(child, err);
}

static int
make_room(struct abx_error *err)
{
	struct child *child;

	if (running_count < RUNNING_MAX)
		return 0;
	TAILQ_FOREACH (child, &running, entry) {
		if (!rpc_busy(child->peer) && TAILQ_EMPTY(&child->waiters)) {
			close_process(child);
			return 0;
		}
	}
	error_set(err, ABX_QUOTA, "all %d provider processes are busy", RUNNING_MAX);
	return error_suggest(err, "Try again once some calls have ended.");
}

static void
start(void *arg)
{
	static const struct rpc_hooks hooks = { on_lost, on_recovered };
	struct child *child = arg;
	struct plugin *plugin = child->launch->plugin;
	const struct settings *settings = &child->launch->settings;
	struct abx_error err;

	child->state = CHILD_STOPPED;
	if (make_room(&err) < 0 ||
	    (child->peer = rpc_open(plugin, settings->environment, settings->secrets, &hooks, child, &err)) == NULL) {
		wake_waiters(child, &err);
		return;
	}
	child->state = CHILD_STARTING;
	child->started_ms = monotonic_ms();
	TAILQ_INSERT_TAIL(&running, child, entry);
	running_count++;
	metrics_count_provider(plugin->manifest->id, PROVIDER_STARTED);
	log_event(LOG_NOTICE, child->was_lost ? "provider_restart" : "provider_start",
	    LOG_TEXT("provider", plugin->manifest->id), LOG_NUMBER("pid", rpc_pid(child->peer)));
	child->restarts += child->was_lost;
	child->was_lost = false;

	auto_free char *data_dir = process_data_dir(plugin);
	auto_json json_object *params = js_object(JS_STR("protocol", EPP_PROTOCOL),
	    JS_OWN("host", js_object(JS_STR("name", "abx"), JS_STR("version", PACKAGE_VERSION))),
	    JS_STR("provider_id", plugin->manifest->id), JS_REF("config", settings->config),
	    JS_REF("core", settings->core), JS_STR("locale", "en"), JS_STR("data_dir", data_dir),
	    JS_OPTIONAL(JS_REF("manifest", plugin->manifest->command == NULL ? plugin->manifest->tree : NULL)));
	rpc_call(child->peer, &child->handshake, "initialize", params, plugin->manifest->startup_timeout_ms,
	    on_handshake, child);
}

struct child *
child_new(struct launch *launch)
{
	struct child *child = xalloc(sizeof(*child));

	child->launch = launch;
	TAILQ_INSERT_TAIL(&all, child, among_all);
	TAILQ_INIT(&child->waiters);
	timer_init(&child->back_off, start, child);
	return child_ref(child);
}

struct child *
child_ref(struct child *child)
{
	child->references++;
	return child;
}

void
child_release(struct child **slot)
{
	struct child *child = take(slot);

	if (child == NULL || --child->references > 0)
		return;
	watch_stop(&child->back_off);
	close_process(child);
	TAILQ_REMOVE(&all, child, among_all);
	free(child->last_error);
	free(child);
}

bool
child_ready(struct child *child)
{
	if (child->state != CHILD_READY || rpc_in_doubt(child->peer))
		return false;
	TAILQ_REMOVE(&running, child, entry);
	TAILQ_INSERT_TAIL(&running, child, entry);
	return true;
}

void
child_await(struct child *child, struct op *op, op_done_fn *done, void *arg)
{
	if (child_ready(child)) {
		done(NULL, NULL, arg);
		return;
	}
	op_queue_add(&child->waiters, op, done, arg);
	if (child->state == CHILD_STOPPED)
		schedule_start(child);
}

int64_t
child_call_timeout_ms(const struct child *child)
{
	return child->launch->plugin->manifest->call_timeout_ms;
}

json_object *
child_describe_all(void)
{
	json_object *rows = js_array();
	struct child *child;

	TAILQ_FOREACH (child, &all, among_all) {
		struct rpc_peer *peer = child->peer;

		if (peer == NULL && child->last_error == NULL)
			continue;
		js_append(rows,
		    js_object(JS_STR("provider", child->launch->plugin->manifest->id),
			JS_OWN("pid", peer != NULL ? js_int(rpc_pid(peer)) : NULL),
			JS_INT("memory_bytes", peer != NULL ? (int64_t)process_memory(rpc_pid(peer)) : 0),
			JS_INT("open_calls", peer != NULL ? (int64_t)rpc_open_calls(peer) : 0),
			JS_INT("restarts", child->restarts), JS_STR("last_error", child->last_error)));
	}
	return rows;
}

size_t
child_count(void)
{
	return running_count;
}

void
child_close_all(void)
{
	while (!TAILQ_EMPTY(&running))
		close_process(TAILQ_FIRST(&running));
}
