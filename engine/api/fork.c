#include "engine/api/fork.h"

#include "engine/api/census.h"
#include "engine/api/create.h"
#include "engine/api/snapshots.h"
#include "engine/state/quota.h"
#include "engine/state/record.h"
#include "engine/state/roster.h"
#include "engine/system/log.h"

#define LANES_MAX 8

struct fork {
	struct chore chore;
	json_object *params; /* of the native call, and the source of the creates' */
	json_object *made;
	int64_t count, places_held, timeout_s, started;
	size_t lanes_busy, killed;
	struct step lanes[LANES_MAX];
	bool failed;
	struct abx_error failure; /* the first */
};

static void
fork_release(struct chore *chore)
{
	struct fork *fork = (struct fork *)chore;

	quota_give_back(fork->places_held);
	js_release(&fork->params);
	js_release(&fork->made);
}

static void
note_failure(struct fork *fork, const struct abx_error *err)
{
	if (!fork->failed)
		fork->failure = *err;
	fork->failed = true;
}

static void
note_record(struct fork *fork, json_object *record)
{
	struct abx_error fault;
	json_object *sandbox = record_sandbox(record, fork->chore.provider, &fault);

	if (sandbox != NULL) {
		roster_add(fork->chore.account, js_get(sandbox, "info"), fork->timeout_s);
		js_append(fork->made, sandbox);
		fork->places_held--;
		quota_give_back(1);
	} else {
		rpc_blame(&fault);
		note_failure(fork, &fault);
	}
}

static void
conclude(struct chore *chore, const struct abx_error *err)
{
	struct fork *fork = (struct fork *)chore;

	if (err != NULL)
		log_line("a fork's checkpoint is left for `abx prune`: %s", err->msg);
	if (fork->failed)
		chore_fail(chore, &fork->failure);
	else
		chore_reply(chore, 201, js_object(JS_REF("sandboxes", fork->made)));
}

static op_done_fn on_killed;

static void
clean_up(struct fork *fork)
{
	struct chore *chore = &fork->chore;
	auto_json json_object *snapshots = js_array();
	struct abx_error gone;

	if (!chore_awaited(chore)) {
		error_set(&gone, ABX_CONNECTION, "a fork was undone");
		note_failure(fork, &gone);
	}
	if (fork->failed && fork->killed < js_count(fork->made)) {
		step_call(&chore->step, "sandbox.kill",
		    js_object(JS_REF("sandbox_id", js_get(js_at(fork->made, fork->killed), "sandbox_id"))), 0,
		    on_killed);
		return;
	}
	if (js_has(chore->entry, "ref"))
		js_append(snapshots, js_ref(chore->entry));
	snapshots_delete(chore, snapshots, conclude);
}

static void
on_killed(json_object *, const struct abx_error *err, void *arg)
{
	struct fork *fork = (struct fork *)chore_of(arg);
	const char *id = entry_text(js_at(fork->made, fork->killed++), "sandbox_id");

	if (err != NULL)
		log_line("cannot kill %s, of a fork that failed: %s", id, err->msg);
	else
		roster_remove(fork->chore.account, id);
	clean_up(fork);
}

static op_done_fn on_created;

static void
create_next(struct fork *fork, struct step *lane)
{
	if (fork->failed || fork->started == fork->count || !chore_awaited(&fork->chore)) {
		if (--fork->lanes_busy == 0)
			clean_up(fork);
		return;
	}

	json_object *params = create_default_params(fork->chore.account);
	fork->started++;
	js_set(params, JS_REF("checkpoint", js_get(fork->chore.entry, "ref")), JS_INT("timeout", fork->timeout_s),
	    JS_REF("metadata", js_get(fork->params, "metadata")));
	step_call(lane, "sandbox.create", params, SNAPSHOT_TIMEOUT_MS, on_created);
}

static void
on_created(json_object *record, const struct abx_error *err, void *arg)
{
	struct fork *fork = (struct fork *)chore_of(arg);

	if (err != NULL)
		note_failure(fork, err);
	else
		note_record(fork, record);
	create_next(fork, arg);
}

static void
create_all(struct chore *chore, const struct abx_error *err)
{
	struct fork *fork = (struct fork *)chore;
	size_t lanes = chore->capabilities & EPP_CONCURRENT ? min_size(fork->count, LANES_MAX) : 1;
	struct abx_error failure;

	if (err != NULL || names_save(chore->provider, &failure) < 0)
		note_failure(fork, err != NULL ? err : &failure);
	fork->lanes_busy = lanes;
	for (size_t i = 0; i < lanes; i++) {
		fork->lanes[i].chore = chore;
		create_next(fork, &fork->lanes[i]);
	}
}

static void
on_forked(json_object *result, const struct abx_error *err, void *arg)
{
	struct fork *fork = (struct fork *)chore_of(arg);
	struct abx_error fault;

	if (err != NULL)
		note_failure(fork, err);
	js_foreach (record, js_get(result, "sandboxes"))
		note_record(fork, record);
	if ((int64_t)js_count(fork->made) != fork->count) {
		error_set(&fault, ABX_PROTOCOL, "the provider's answer has %zu sandboxes", js_count(fork->made));
		note_failure(fork, &fault);
	}
	clean_up(fork);
}

static void
on_source(json_object *record, const struct abx_error *err, void *arg)
{
	struct fork *fork = (struct fork *)chore_of(arg);
	struct chore *chore = &fork->chore;
	struct abx_error failure;
	auto_json json_object *info = err == NULL ? record_sandbox_info(record, &failure) : NULL;
	json_object *metadata = js_get(fork->params, "metadata");

	js_foreach_member (label, js_get(info, "metadata"))
		if (!js_has(metadata, label.key))
			js_set(metadata, JS_REF(label.key, label.value));
	if (err != NULL)
		chore_fail(chore, err);
	else if (chore->capabilities & EPP_FORK)
		step_call(&chore->step, "sandbox.fork", js_ref(fork->params), SNAPSHOT_TIMEOUT_MS, on_forked);
	else if ((chore->entry = names_reserve(chore->account, FORM_CHECKPOINT, FORM_CHECKPOINT, NULL, &failure)) ==
	    NULL)
		chore_fail(chore, &failure);
	else
		snapshots_take(chore, entry_text(fork->params, "sandbox_id"), create_all);
}

int
fork_sandbox(struct request *req, struct abx_error *err)
{
	int64_t count = 1, timeout = quota.default_lifetime_s;
	json_object *metadata = NULL;

	if (js_read(req->body, err, JS_FIELD("count", &count, .min = 1, .max = EPP_FORK_MAX),
		JS_FIELD("timeout", &timeout, .min = 1, .max = EPP_LIFETIME_MAX_S),
		JS_FIELD("metadata", &metadata, .shape = JS_STRING_MAP)) < 0 ||
	    create_check_metadata(metadata, err) < 0)
		return -1;
	if (census_if_full(req, count))
		return 0;
	if (quota_admit(req->body, count, err) < 0)
		return -1;

	struct fork *fork = chore_begin(req, sizeof(*fork), fork_release);
	fork->count = fork->places_held = count;
	fork->timeout_s = timeout;
	fork->made = js_array();
	fork->params = request_params(
	    req, JS_INT("count", count), JS_INT("timeout", timeout), JS_OWN("metadata", js_copy(metadata)));
	step_call(&fork->chore.step, "sandbox.get", request_params(req), 0, on_source);
	return 0;
}
