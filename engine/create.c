#include "engine/create.h"

#include "engine/ledger.h"
#include "engine/log.h"
#include "engine/record.h"

#define IDEMPOTENCY_KEY_MAX 255
#define TAG_LENGTH 32 /* short enough for any provider's labels */
#define SEARCH_PAGE_SIZE 1000
#define SEARCH_PAGES_MAX 1000

struct creation {
	LIST_ENTRY(creation) entry;
	struct op_queue waiters; /* the requests; empty once their clients have gone */
	struct account *account;
	struct child *child;
	json_object *params;
	int64_t timeout_ms;
	struct op op;

	bool keyed;
	struct ledger_key key;
	bool unsettled; /* an earlier attempt with this key may have made the sandbox */
	int pages_searched;
};

static LIST_HEAD(, creation) creations;

static void
creation_end(struct creation *creation, json_object *sandbox, const struct abx_error *err)
{
	LIST_REMOVE(creation, entry);
	op_queue_finish(&creation->waiters, sandbox, err);
	child_release(&creation->child);
	account_release(&creation->account);
	js_release(&creation->params);
	free(creation);
}

static void
call(struct creation *creation, const char *method, json_object *params, op_done_fn *done)
{
	rpc_call(creation->child->peer, &creation->op, method, params, child_call_timeout_ms(creation->child), done,
	    creation);
	js_release(&params);
}

static void
on_orphan_killed(json_object *, const struct abx_error *err, void *arg)
{
	if (err != NULL)
		log_line("cannot kill a sandbox whose creator has gone: %s", err->msg);
	creation_end(arg, NULL, NULL);
}

/* After these the provider has not said whether there is a sandbox. */
static bool
outcome_unknown(const struct abx_error *err)
{
	return err->code == ABX_PROTOCOL || err->code == ABX_PROVIDER_DIED || err->code == ABX_PROVIDER_TIMEOUT ||
	    err->code == ABX_NETWORK || err->code == ABX_CONNECTION;
}

/* A hang-up may be waiting on the socket, behind the provider's answer. */
static bool
is_awaited(struct creation *creation)
{
	struct op *waiter = TAILQ_FIRST(&creation->waiters);

	if (waiter != NULL && http_client_gone(((struct request *)waiter->arg)->http))
		op_cancel(waiter);
	return !TAILQ_EMPTY(&creation->waiters);
}

static void
on_created(json_object *record, const struct abx_error *err, void *arg)
{
	struct creation *creation = arg;
	struct abx_error fault;
	auto_json json_object *sandbox =
	    err == NULL ? record_sandbox(record, creation->account->launch.plugin->manifest->id, &fault) : NULL;
	const char *id = js_as_string(js_get(sandbox, "sandbox_id"));

	if (sandbox == NULL) {
		if (err == NULL)
			error_recode(&fault, ABX_PROTOCOL, "the provider's answer");
		else if (creation->keyed && !outcome_unknown(err))
			ledger_erase(&creation->key);
		creation_end(creation, NULL, err != NULL ? err : &fault);
	} else if (!creation->keyed && !is_awaited(creation)) {
		call(creation, "sandbox.kill", js_object(JS_STR("sandbox_id", id)), on_orphan_killed);
	} else {
		/* If this fails the entry stays unsettled, and a repeat finds the sandbox by its tag. */
		if (creation->keyed && ledger_write(&creation->key, sandbox, &fault) < 0)
			log_line("%s", fault.msg);
		session_adopt(creation->account, id, creation->child);
		creation_end(creation, sandbox, NULL);
	}
}

static void
on_late(const struct abx_error *err, void *arg)
{
	op_queue_finish(&((struct creation *)arg)->waiters, NULL, err);
}

static void
send_create(struct creation *creation)
{
	rpc_call(creation->child->peer, &creation->op, "sandbox.create", creation->params, creation->timeout_ms,
	    on_created, creation);
	rpc_on_late(&creation->op, on_late);
}

static const char *
tag_of(json_object *record_or_params)
{
	return js_as_text(js_get(js_get(record_or_params, "metadata"), RECORD_TAG));
}

static op_done_fn on_search_page;

static void
search(struct creation *creation, const char *cursor)
{
	call(creation, "sandbox.list",
	    js_object(JS_INT("limit", SEARCH_PAGE_SIZE), JS_OPTIONAL(JS_STR("cursor", cursor))), on_search_page);
}

static void
on_search_page(json_object *page, const struct abx_error *err, void *arg)
{
	struct creation *creation = arg;
	const char *cursor = js_as_string(js_get(page, "next"));

	js_foreach (record, js_get(page, "sandboxes")) {
		if (streq(tag_of(record), tag_of(creation->params))) {
			on_created(record, NULL, creation);
			return;
		}
	}
	if (err != NULL)
		creation_end(creation, NULL, err);
	else if (is_set(cursor) && ++creation->pages_searched < SEARCH_PAGES_MAX)
		search(creation, cursor);
	else
		send_create(creation);
}

static void
on_child(json_object *, const struct abx_error *err, void *arg)
{
	struct creation *creation = arg;
	struct abx_error failure;

	if (err != NULL || TAILQ_EMPTY(&creation->waiters))
		creation_end(creation, NULL, err);
	else if (creation->unsettled)
		search(creation, NULL);
	else if (creation->keyed && ledger_write(&creation->key, NULL, &failure) < 0)
		creation_end(creation, NULL, &failure);
	else
		send_create(creation);
}

static void
reply_created(json_object *sandbox, const struct abx_error *err, void *arg)
{
	if (err != NULL)
		request_fail(arg, err);
	else
		request_reply(arg, 201, js_ref(sandbox));
}

static json_object *
positive_or_null(int64_t number)
{
	return number > 0 ? js_int(number) : NULL;
}

static json_object *
read_params(struct request *req, double *ret_request_timeout, struct abx_error *err)
{
	const char *template = NULL, *gpu = NULL;
	int64_t timeout = EPP_LIFETIME_DEFAULT_S, cpu = 0, memory = 0, disk = 0;
	json_object *metadata = NULL, *envs = NULL, *volumes = NULL, *options = req->account->launch.settings.options;
	bool secure;

	if (js_read(req->body, err, JS_FIELD("template", &template),
		JS_FIELD("timeout", &timeout, .min = 1, .max = EPP_LIFETIME_MAX_S),
		JS_FIELD("request_timeout", ret_request_timeout, .max = EPP_LIFETIME_MAX_S),
		JS_FIELD("metadata", &metadata, .shape = JS_STRING_MAP),
		JS_FIELD("envs", &envs, .shape = JS_ENVIRONMENT), JS_FIELD("cpu", &cpu, .min = 1, .max = INT32_MAX),
		JS_FIELD("memory", &memory, .min = 1, .max = INT32_MAX),
		JS_FIELD("disk", &disk, .min = 1, .max = INT32_MAX), JS_FIELD("gpu", &gpu), JS_FIELD("secure", &secure),
		JS_FIELD("volume_mounts", &volumes, .shape = JS_STRING_MAP)) < 0)
		return NULL;
	if (js_get(req->body, "request_timeout") != NULL && *ret_request_timeout <= 0) {
		error_set(err, ABX_BAD_VALUE, "\"request_timeout\" must be above 0");
		return NULL;
	}
	if (js_has(metadata, RECORD_TAG)) {
		error_set(err, ABX_BAD_VALUE, "\"metadata." RECORD_TAG "\" is reserved");
		return NULL;
	}
	if (js_count(volumes) > 0) {
		error_set(err, ABX_UNSUPPORTED, "the provider %s does not support volume_mounts",
		    req->account->launch.plugin->manifest->id);
		return NULL;
	}
	return js_object(JS_STR("template", is_set(template) ? template : "base"), JS_INT("timeout", timeout),
	    JS_OWN("metadata", js_copy(metadata)), JS_OWN("envs", js_copy(envs)), JS_OWN("cpu", positive_or_null(cpu)),
	    JS_OWN("memory", positive_or_null(memory)), JS_OWN("disk", positive_or_null(disk)),
	    JS_STR("gpu", is_set(gpu) ? gpu : NULL), JS_REF("request_timeout", js_get(req->body, "request_timeout")),
	    JS_OPTIONAL(JS_REF("secure", js_get(req->body, "secure"))),
	    JS_OPTIONAL(JS_REF("options", js_count(options) > 0 ? options : NULL)));
}

static struct creation *
find_under_way(const struct ledger_key *key)
{
	struct creation *creation;

	LIST_FOREACH (creation, &creations, entry)
		if (creation->keyed && streq(creation->key.name.hex, key->name.hex))
			break;
	return creation;
}

/* Returns 1 if the key's first create answers this request too; otherwise plan says how to go on. */
static int
apply_key(struct request *req, const char *key, struct creation *plan, struct abx_error *err)
{
	auto_json json_object *sandbox = NULL;

	if (!is_set(key) || strlen(key) > IDEMPOTENCY_KEY_MAX)
		return error_set(err, ABX_BAD_VALUE, "Idempotency-Key must be 1 to %d characters", IDEMPOTENCY_KEY_MAX);
	plan->keyed = true;
	plan->key = ledger_key(req->account, key, plan->params);

	struct creation *first = find_under_way(&plan->key);
	if (first != NULL && ledger_check_same(first->key.request.hex, &plan->key, err) < 0)
		return -1;
	if (first != NULL) {
		op_queue_add(&first->waiters, &req->op, reply_created, req);
		return 1;
	}

	int verdict = ledger_look_up(&plan->key, &sandbox, err);
	if (verdict == LEDGER_SETTLED)
		reply_created(sandbox, NULL, req);
	plan->unsettled = verdict == LEDGER_UNSETTLED;
	js_set(js_get(plan->params, "metadata"), JS_OWN(RECORD_TAG, js_string_len(plan->key.name.hex, TAG_LENGTH)));
	return verdict < 0 ? -1 : verdict == LEDGER_SETTLED;
}

int
create_sandbox(struct request *req, struct abx_error *err)
{
	const char *key = http_header(req->http, "Idempotency-Key");
	double request_timeout = 0;
	auto_json json_object *params = read_params(req, &request_timeout, err);
	struct creation plan = { .params = params };
	int answered = params == NULL ? -1 : key != NULL ? apply_key(req, key, &plan, err) : 0;

	if (answered != 0)
		return answered < 0 ? -1 : 0;

	struct creation *creation = xalloc(sizeof(*creation));
	*creation = plan;
	creation->params = take(&params);
	creation->account = account_ref(req->account);
	creation->child = account_session_child(req->account);
	creation->timeout_ms =
	    request_timeout > 0 ? (int64_t)(request_timeout * 1000) + 1 : child_call_timeout_ms(creation->child);
	LIST_INSERT_HEAD(&creations, creation, entry);
	TAILQ_INIT(&creation->waiters);
	op_queue_add(&creation->waiters, &req->op, reply_created, req);
	child_await(creation->child, &creation->op, on_child, creation);
	return 0;
}
