#include "engine/api/snapshots.h"

static const struct form {
	const char *name, *list, *list_key, *delete;
	uint64_t needs;
} forms[] = {
	{ FORM_CHECKPOINT, "checkpoint.list", "checkpoints", "checkpoint.delete", EPP_CHECKPOINTS },
	{ FORM_TEMPLATE, "template.list", "templates", "template.delete", EPP_TEMPLATES },
};

static const struct form *
form_of(json_object *entry)
{
	return &forms[streq(entry_text(entry, "form"), FORM_TEMPLATE)];
}

/* Until it is listed, a form's stock is the array of the refs to ask about. */
static const struct form *
unlisted_form(const struct chore *chore)
{
	for (const struct form *form = forms; form < forms + countof(forms); form++)
		if (js_is(js_get(chore->stock, form->name), json_type_array) && (chore->capabilities & form->needs))
			return form;
	return NULL;
}

static int
read_stock(struct chore *chore, json_object *result, struct abx_error *err)
{
	const struct form *form = unlisted_form(chore);
	json_object *items, *by_ref = js_object();
	const char *ref;

	js_set(chore->stock, JS_OWN(form->name, by_ref));
	if (js_read(result, err, JS_FIELD(form->list_key, &items, .required = true, .shape = JS_ARRAY)) < 0)
		return -1;
	js_foreach (item, items) {
		if (js_read(item, err, JS_FIELD("ref", &ref, .required = true)) < 0)
			return -1;
		js_set(by_ref, JS_REF(ref, item));
	}
	return 0;
}

static op_done_fn on_listed;

static void
list_next(struct chore *chore)
{
	const struct form *form = unlisted_form(chore);

	if (form == NULL)
		chore->next(chore, NULL);
	else
		step_call(&chore->step, form->list, js_object(JS_REF("refs", js_get(chore->stock, form->name))), 0,
		    on_listed);
}

static void
on_listed(json_object *result, const struct abx_error *err, void *arg)
{
	struct chore *chore = chore_of(arg);
	struct abx_error fault;

	if (err == NULL && read_stock(chore, result, &fault) < 0) {
		rpc_blame(&fault);
		err = &fault;
	}
	if (err != NULL)
		chore->next(chore, err);
	else
		list_next(chore);
}

void
snapshots_survey(struct chore *chore, json_object *entries, const char *also_form, chore_fn *next)
{
	js_release(&chore->stock);
	chore->stock = js_object();
	chore->next = next;
	if (also_form != NULL)
		js_set(chore->stock, JS_OWN(also_form, js_array()));
	js_foreach (entry, entries) {
		const char *form = form_of(entry)->name;

		if (!js_has(chore->stock, form))
			js_set(chore->stock, JS_OWN(form, js_array()));
		if (js_has(entry, "ref"))
			js_append(js_get(chore->stock, form), js_ref(js_get(entry, "ref")));
	}
	list_next(chore);
}

json_object *
snapshots_item(const struct chore *chore, json_object *entry)
{
	json_object *by_ref = js_get(chore->stock, form_of(entry)->name);
	const char *tag = entry_text(entry, "tag");

	if (js_has(entry, "ref"))
		return js_get(by_ref, entry_text(entry, "ref"));
	js_foreach_member (item, by_ref)
		if (is_set(tag) && strstr(item.key, tag) != NULL)
			return item.value;
	return NULL;
}

int
snapshots_settle(struct chore *chore, json_object *result, const struct abx_error *failure, struct abx_error *err)
{
	const char *ref;

	if (failure != NULL) {
		if (!rpc_outcome_unknown(failure))
			names_erase(chore->provider, chore->entry);
		*err = *failure;
		return -1;
	}
	if (js_read(result, err, JS_FIELD("ref", &ref, .required = true)) < 0)
		return rpc_blame(err);
	js_set(chore->entry, JS_STR("ref", ref), JS_BOOL("memory", js_is_bool(js_get(result, "memory"), true)));
	return 0;
}

static void
on_taken(json_object *result, const struct abx_error *err, void *arg)
{
	struct chore *chore = chore_of(arg);
	struct abx_error failure;

	chore->next(chore, snapshots_settle(chore, result, err, &failure) < 0 ? &failure : NULL);
}

void
snapshots_take(struct chore *chore, const char *sandbox_id, chore_fn *next)
{
	chore->next = next;
	js_set(chore->entry, JS_STR("sandbox_id", sandbox_id));
	step_call(&chore->step, "checkpoint.create",
	    js_object(JS_STR("sandbox_id", sandbox_id), JS_REF("tag", js_get(chore->entry, "tag"))),
	    SNAPSHOT_TIMEOUT_MS, on_taken);
}

static op_done_fn on_deleted;

static void
delete_next(struct chore *chore)
{
	json_object *entry = js_first_member(chore->doomed).value;

	if (entry == NULL)
		chore->next(chore, NULL);
	else
		step_call(&chore->step, form_of(entry)->delete, js_object(JS_REF("ref", js_get(entry, "ref"))),
		    SNAPSHOT_TIMEOUT_MS, on_deleted);
}

static void
on_deleted(json_object *result, const struct abx_error *err, void *arg)
{
	struct chore *chore = chore_of(arg);
	auto_json json_object *entry = js_ref(js_first_member(chore->doomed).value);

	if (err != NULL && err->code != ABX_NO_TEMPLATE && err->code != ABX_NO_RESOURCE) {
		chore->next(chore, err);
		return;
	}
	if (err != NULL || !js_is_bool(js_get(result, "in_use"), true))
		names_erase(chore->provider, entry);
	js_remove(chore->doomed, entry_text(entry, "tag"));
	delete_next(chore);
}

void
snapshots_delete(struct chore *chore, json_object *entries, chore_fn *next)
{
	struct abx_error err;
	bool was_named = false;

	js_release(&chore->doomed);
	chore->doomed = js_object();
	chore->next = next;
	js_foreach (entry, entries) {
		was_named |= js_has(entry, "name");
		js_remove(entry, "name");
		js_set(chore->doomed, JS_REF(entry_text(entry, "tag"), entry));
	}
	if (was_named && names_save(chore->provider, &err) < 0)
		next(chore, &err);
	else
		delete_next(chore);
}
