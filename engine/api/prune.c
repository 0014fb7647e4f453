#include "engine/api/prune.h"

#include "engine/api/snapshots.h"
#include "engine/state/record.h"
#include "engine/state/roster.h"

#define PAGE_SIZE 1000
#define PAGES_MAX 10000
#define UNSEEN_KEPT_MS (INT64_C(30) * 86400 * 1000) /* it may be another account's, which is pruned less often */

struct prune {
	struct chore chore;
	bool dry_run;
	int pages;
	json_object *ids;     /* of the sandboxes that were listed */
	json_object *items;   /* for the client */
	json_object *unnamed; /* entries */
	json_object *entries; /* of the items, with null for a sandbox */
	size_t removed;
};

static void
prune_release(struct chore *chore)
{
	struct prune *prune = (struct prune *)chore;

	js_release(&prune->ids);
	js_release(&prune->items);
	js_release(&prune->unnamed);
	js_release(&prune->entries);
}

static void
add_item(struct prune *prune, const char *kind, const char *id, const char *reason, json_object *entry)
{
	js_append(prune->items,
	    js_object(JS_STR("kind", kind), JS_STR("id", id), JS_STR("reason", reason), JS_NULL("error")));
	js_append(prune->entries, js_ref(entry));
}

static void
on_provider_pruned(json_object *result, const struct abx_error *err, void *arg)
{
	struct prune *prune = (struct prune *)chore_of(arg);

	if (err != NULL) {
		chore_fail(&prune->chore, err);
		return;
	}
	js_foreach (item, js_get(result, "items"))
		add_item(prune, entry_text(item, "kind"), entry_text(item, "id"), entry_text(item, "reason"), NULL);
	chore_reply(&prune->chore, 200, js_object(JS_REF("items", prune->items)));
}

static chore_fn on_removed;

static void
on_killed(json_object *, const struct abx_error *err, void *arg)
{
	struct prune *prune = (struct prune *)chore_of(arg);

	if (rpc_found_no_sandbox(err))
		err = NULL;
	if (err == NULL)
		roster_remove(prune->chore.account, entry_text(js_at(prune->items, prune->removed), "id"));
	on_removed(&prune->chore, err);
}

static void
remove_next(struct prune *prune)
{
	struct chore *chore = &prune->chore;
	auto_json json_object *entries = js_array();

	if (!prune->dry_run && prune->removed < js_count(prune->items) && chore_awaited(chore)) {
		json_object *entry = js_at(prune->entries, prune->removed);

		js_append(entries, js_ref(entry));
		if (entry != NULL)
			snapshots_delete(chore, entries, on_removed);
		else
			step_call(&chore->step, "sandbox.kill",
			    js_object(JS_REF("sandbox_id", js_get(js_at(prune->items, prune->removed), "id"))), 0,
			    on_killed);
	} else if (chore->capabilities & EPP_PRUNE) {
		step_call(&chore->step, "provider.prune", js_object(JS_BOOL("dry_run", prune->dry_run)),
		    SNAPSHOT_TIMEOUT_MS, on_provider_pruned);
	} else {
		on_provider_pruned(NULL, NULL, &chore->step);
	}
}

static void
on_removed(struct chore *chore, const struct abx_error *err)
{
	struct prune *prune = (struct prune *)chore;
	json_object *entry = js_at(prune->entries, prune->removed), *item = js_at(prune->items, prune->removed++);
	struct abx_error loaded_before;

	if (err != NULL)
		js_set(item, JS_STR("error", err->msg));
	else if (js_has(names_entries(chore->provider, &loaded_before), entry_text(entry, "tag")))
		js_set(item, JS_BOOL("in_use", true));
	remove_next(prune);
}

static void
judge_snapshots(struct chore *chore, const struct abx_error *err)
{
	struct prune *prune = (struct prune *)chore;
	int64_t created_ms;

	if (err != NULL) {
		chore_fail(chore, err);
		return;
	}
	js_foreach (entry, prune->unnamed) {
		json_object *item = snapshots_item(chore, entry);

		if (item != NULL) {
			js_set(entry, JS_STR("ref", entry_text(item, "ref")));
			add_item(prune, entry_text(entry, "form"), entry_text(item, "ref"),
			    "it was deleted while in use, or its making was cut short", entry);
		} else if (!prune->dry_run && iso_time_parse(entry_text(entry, "created_at"), &created_ms) &&
		    wall_ms() - created_ms > UNSEEN_KEPT_MS) {
			names_erase(chore->provider, entry);
		}
	}
	remove_next(prune);
}

static op_done_fn on_page;

static void
ask_for_page(struct prune *prune, const char *cursor)
{
	step_call(&prune->chore.step, "sandbox.list",
	    js_object(JS_INT("limit", PAGE_SIZE), JS_OPTIONAL(JS_STR("cursor", cursor))), 0, on_page);
}

static void
on_page(json_object *result, const struct abx_error *err, void *arg)
{
	struct prune *prune = (struct prune *)chore_of(arg);
	struct abx_error fault;
	auto_json json_object *page = err == NULL ? record_sandbox_page(result, prune->ids, &fault) : NULL;

	if (page == NULL) {
		if (err == NULL)
			rpc_blame(&fault);
		chore_fail(&prune->chore, err != NULL ? err : &fault);
		return;
	}
	js_foreach (info, page) {
		auto_free char *reason = roster_judge(prune->chore.account, info);

		if (reason != NULL)
			add_item(prune, "sandbox", entry_text(info, "sandbox_id"), reason, NULL);
	}
	if (is_set(entry_text(result, "next")) && ++prune->pages < PAGES_MAX)
		ask_for_page(prune, entry_text(result, "next"));
	else
		snapshots_survey(&prune->chore, prune->unnamed, NULL, judge_snapshots);
}

int
prune_provider(struct request *req, struct abx_error *err)
{
	json_object *entries = names_entries(req->account->provider, err);
	bool dry_run = false;

	if (entries == NULL || js_read(req->body, err, JS_FIELD("dry_run", &dry_run)) < 0)
		return -1;

	struct prune *prune = chore_begin(req, sizeof(*prune), prune_release);
	prune->dry_run = dry_run;
	prune->ids = js_object();
	prune->items = js_array();
	prune->entries = js_array();
	prune->unnamed = js_array();
	js_foreach_member (entry, entries)
		if (!js_has(entry.value, "name") && !names_busy(entry.value))
			js_append(prune->unnamed, js_ref(entry.value));
	ask_for_page(prune, NULL);
	return 0;
}
