#include "engine/api/create.h"

#include "engine/api/census.h"
#include "engine/state/ledger.h"
#include "engine/state/names.h"
#include "engine/state/quota.h"
#include "engine/state/record.h"
#include "engine/state/roster.h"
#include "engine/system/log.h"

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

	json_object *untried; /* the entries of the name that was asked for, if it is one of the user's */
	json_object *trying;  /* one of those, or NULL once the name is left to the provider */
	size_t untried_count;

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
	quota_give_back(1);
	op_queue_finish(&creation->waiters, sandbox, err);
	child_release(&creation->child);
	account_release(&creation->account);
	js_release(&creation->params);
	js_release(&creation->untried);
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

static void send_create(struct creation *creation);

static const char *
source_kind(const struct creation *creation)
{
	return js_has(creation->params, FORM_CHECKPOINT) ? FORM_CHECKPOINT : FORM_TEMPLATE;
}

/* With no entry left to try, a template's name is the provider's own, unless this account has lost one of that name. */
static int
check_unresolved(const struct creation *creation, const char *provider, struct abx_error *err)
{
	const char *kind = source_kind(creation), *name = entry_text(creation->params, kind);

	if (streq(kind, FORM_CHECKPOINT))
		return names_not_found(provider, kind, name, err);
	js_foreach (entry, creation->untried) {
		if (names_was_at(entry, creation->account)) {
			names_not_found(provider, kind, name, err);
			return error_suggest(err,
			    "It was prepared here, but is gone. Prepare it again with --script or --dockerfile, or run "
			    "`abx template rm %.80s`.",
			    name);
		}
	}
	return 0;
}

static void
note_place(const struct creation *creation)
{
	struct abx_error err;

	if (streq(entry_text(creation->trying, "kind"), FORM_TEMPLATE) &&
	    names_note_place(creation->trying, creation->account) && names_save(creation->account->provider, &err) < 0)
		log_line("%s", err.msg);
}

static void
on_created(json_object *record, const struct abx_error *err, void *arg)
{
	struct creation *creation = arg;
	struct abx_error fault;
	auto_json json_object *sandbox =
	    err == NULL ? record_sandbox(record, creation->account->provider, &fault) : NULL;
	const char *id = js_as_string(js_get(sandbox, "sandbox_id"));

	if (err != NULL && err->code == ABX_NO_TEMPLATE && creation->trying != NULL) {
		send_create(creation);
	} else if (sandbox == NULL) {
		if (err == NULL)
			rpc_blame(&fault);
		else if (creation->keyed && !rpc_outcome_unknown(err))
			ledger_erase(&creation->key);
		creation_end(creation, NULL, err != NULL ? err : &fault);
	} else if (!creation->keyed && !request_awaits(&creation->waiters)) {
		call(creation, "sandbox.kill", js_object(JS_STR("sandbox_id", id)), on_orphan_killed);
	} else {
		/* If this fails the entry stays unsettled, and a repeat finds the sandbox by its tag. */
		if (creation->keyed && ledger_write(&creation->key, sandbox, &fault) < 0)
			log_line("%s", fault.msg);
		note_place(creation);
		roster_add(creation->account, js_get(sandbox, "info"),
		    (int64_t)js_as_number(js_get(creation->params, "timeout")));
		session_adopt(creation->account, record, creation->child);
		creation_end(creation, sandbox, NULL);
	}
}

static void
on_late(const struct abx_error *err, void *arg)
{
	op_queue_finish(&((struct creation *)arg)->waiters, NULL, err);
}

/* A name that several accounts have is tried from its newest entry back: a provider knows only its own refs. */
static int
resolve_name(struct creation *creation, json_object *params, struct abx_error *err)
{
	const char *provider = creation->account->provider, *kind = source_kind(creation);

	if (creation->untried == NULL) {
		if ((creation->untried = names_find(provider, kind, entry_text(params, kind), err)) == NULL)
			return -1;
		creation->untried_count = js_count(creation->untried);
	}
	creation->trying = creation->untried_count > 0 ? js_at(creation->untried, --creation->untried_count) : NULL;
	if (creation->trying == NULL)
		return check_unresolved(creation, provider, err);
	js_set(params, JS_REF(entry_text(creation->trying, "form"), js_get(creation->trying, "ref")));
	if (!js_has(params, FORM_CHECKPOINT) || (creation->child->capabilities & EPP_CHECKPOINTS))
		return 0;
	return error_set(err, ABX_UNSUPPORTED, "the provider %s does not support checkpoints", provider);
}

static void
send_create(struct creation *creation)
{
	auto_json json_object *params = js_copy(creation->params);
	struct abx_error err;

	js_remove(params, "stock");
	if (!js_has(creation->params, "stock") && resolve_name(creation, params, &err) < 0) {
		on_created(NULL, &err, creation);
		return;
	}
	rpc_call(
	    creation->child->peer, &creation->op, "sandbox.create", params, creation->timeout_ms, on_created, creation);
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

int
create_check_metadata(json_object *metadata, struct abx_error *err)
{
	return js_has(metadata, RECORD_TAG) ? error_set(err, ABX_BAD_VALUE, "\"metadata." RECORD_TAG "\" is reserved")
					    : 0;
}

json_object *
create_default_params(const struct account *account)
{
	json_object *options = account->launch.settings.options;

	return js_object(JS_STR("template", "base"), JS_INT("timeout", quota.default_lifetime_s),
	    JS_OWN("metadata", js_object()), JS_OWN("envs", js_object()), JS_NULL("cpu"),
	    JS_OWN("memory", quota_default_memory(account)), JS_NULL("disk"), JS_NULL("gpu"),
	    JS_NULL("request_timeout"), JS_OPTIONAL(JS_REF("options", js_count(options) > 0 ? options : NULL)));
}

static int
check_body(struct request *req, double *ret_request_timeout, struct abx_error *err)
{
	const char *template = NULL, *checkpoint = NULL, *gpu;
	int64_t timeout, cpu, memory, disk;
	json_object *metadata = NULL, *envs, *volumes = NULL;
	bool secure, stock = false;

	if (js_read(req->body, err, JS_FIELD("template", &template), JS_FIELD("checkpoint", &checkpoint),
		JS_FIELD("stock", &stock), JS_FIELD("timeout", &timeout, .min = 1, .max = EPP_LIFETIME_MAX_S),
		JS_FIELD("request_timeout", ret_request_timeout, .max = EPP_LIFETIME_MAX_S),
		JS_FIELD("metadata", &metadata, .shape = JS_STRING_MAP),
		JS_FIELD("envs", &envs, .shape = JS_ENVIRONMENT), JS_FIELD("cpu", &cpu, .min = 1, .max = INT32_MAX),
		JS_FIELD("memory", &memory, .min = 1, .max = INT32_MAX),
		JS_FIELD("disk", &disk, .min = 1, .max = INT32_MAX), JS_FIELD("gpu", &gpu), JS_FIELD("secure", &secure),
		JS_FIELD("volume_mounts", &volumes, .shape = JS_STRING_MAP)) < 0 ||
	    create_check_metadata(metadata, err) < 0)
		return -1;
	if (js_get(req->body, "request_timeout") != NULL && *ret_request_timeout <= 0)
		return error_set(err, ABX_BAD_VALUE, "\"request_timeout\" must be above 0");
	if (checkpoint != NULL && (stock || (is_set(template) && !streq(template, "base"))))
		return error_set(err, ABX_BAD_VALUE, "\"checkpoint\" goes with neither \"template\" nor \"stock\"");
	if (js_count(volumes) > 0 && request_require(req, EPP_VOLUMES, err) < 0)
		return error_set(
		    err, ABX_UNSUPPORTED, "the provider %s does not support volume_mounts", req->account->provider);
	return checkpoint != NULL ? request_require(req, EPP_CHECKPOINTS, err) : 0;
}

static json_object *
read_params(struct request *req, double *ret_request_timeout, struct abx_error *err)
{
	if (check_body(req, ret_request_timeout, err) < 0)
		return NULL;

	json_object *params = create_default_params(req->account), *body = req->body;
	for (const char *const *key = JS_CHOICES("timeout", "cpu", "memory", "disk"); *key != NULL; key++)
		if (js_get(body, *key) != NULL)
			js_set(params, JS_INT(*key, (int64_t)js_as_number(js_get(body, *key))));
	for (const char *const *key = JS_CHOICES("template", "gpu"); *key != NULL; key++)
		if (is_set(entry_text(body, *key)))
			js_set(params, JS_REF(*key, js_get(body, *key)));
	js_set(params, JS_OWN("metadata", js_copy(js_get(body, "metadata"))),
	    JS_OWN("envs", js_copy(js_get(body, "envs"))), JS_REF("request_timeout", js_get(body, "request_timeout")),
	    JS_OPTIONAL(JS_REF("secure", js_get(body, "secure"))),
	    JS_OPTIONAL(JS_REF("checkpoint", js_get(body, "checkpoint"))));
	if (js_count(js_get(body, "volume_mounts")) > 0)
		js_set(params, JS_REF("volume_mounts", js_get(body, "volume_mounts")));
	if (js_is_bool(js_get(body, "stock"), true))
		js_set(params, JS_BOOL("stock", true));
	return params;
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
	if (census_if_full(req, 1))
		return 0;
	if (quota_admit(params, 1, err) < 0)
		return -1;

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
