/* Checkpoints and templates, by the names that users give them. */
#include "engine/api/fork.h"
#include "engine/api/prune.h"
#include "engine/api/router.h"
#include "engine/api/snapshots.h"
#include "engine/api/transfer.h"
#include "engine/system/log.h"

#define NOTE_MAX 8192

struct naming {
	struct chore chore;
	const char *kind;
	char *name, *sandbox_id;
	json_object *entries; /* those that had the name, or those to list */
	json_object *notes;
	bool lists_own;
};

static void
naming_release(struct chore *chore)
{
	struct naming *naming = (struct naming *)chore;

	free(naming->name);
	free(naming->sandbox_id);
	js_release(&naming->entries);
	js_release(&naming->notes);
}

static const char *
kind_of(const struct request *req)
{
	return strstr(req->route->path, "/checkpoints") != NULL ? FORM_CHECKPOINT : FORM_TEMPLATE;
}

static struct naming *
naming_begin(struct request *req, const char *name, struct abx_error *err)
{
	json_object *entries = names_find(req->account->provider, kind_of(req), name, err);

	if (entries == NULL)
		return NULL;

	struct naming *naming = chore_begin(req, sizeof(*naming), naming_release);
	naming->kind = kind_of(req);
	naming->name = xstrdup(name);
	naming->sandbox_id = xstrdup(req->sandbox_id);
	naming->entries = entries;
	return naming;
}

/* Those of the entries that are this account's, as surveyed. */
static json_object *
in_stock(const struct naming *naming)
{
	json_object *found = js_array();

	js_foreach (entry, naming->entries)
		if (snapshots_item(&naming->chore, entry) != NULL)
			js_append(found, js_ref(entry));
	return found;
}

/*
 * A template that is lost would hide the provider's own for good.  It keeps its name all the same: the connection may
 * now lead elsewhere, and what has no name is pruned.  Returns how many there were.
 */
static int
forget_lost(struct naming *naming, struct abx_error *err)
{
	struct chore *chore = &naming->chore;
	int count = 0;

	js_foreach (entry, naming->entries) {
		if (snapshots_item(chore, entry) == NULL && names_was_at(entry, chore->account)) {
			names_forget_place(entry, chore->account);
			count++;
		}
	}
	return count > 0 && names_save(chore->provider, err) < 0 ? -1 : count;
}

/* entry is NULL for one of the provider's own templates, and item for what has only just been made. */
static json_object *
describe(const char *kind, json_object *entry, json_object *item)
{
	json_object *size = js_get(item, "size"), *source = entry != NULL ? entry : item;
	int64_t created_ms;
	bool dated = iso_time_parse(entry_text(source, "created_at"), &created_ms);
	json_object *row = js_object(JS_REF("name", js_get(source, entry != NULL ? "name" : "ref")),
	    JS_REF("ref", js_get(source, "ref")), JS_STR("created_at", dated ? iso_time_format(created_ms).text : NULL),
	    JS_REF("size", js_is(size, json_type_int) ? size : NULL));

	if (streq(kind, FORM_CHECKPOINT))
		js_set(
		    row, JS_REF("sandbox_id", js_get(entry, "sandbox_id")), JS_REF("memory", js_get(entry, "memory")));
	else
		js_set(row, JS_STR("fingerprint", js_as_string(js_get(source, "fingerprint"))),
		    JS_REF("recipe", js_get(entry, "recipe")));
	return row;
}

/* What the request made stands, whatever has become of what had the name before. */
static void
reply_named(struct chore *chore, const struct abx_error *err)
{
	struct naming *naming = (struct naming *)chore;

	if (err != NULL)
		log_line("the old %s %s is left for `abx prune`: %s", naming->kind, naming->name, err->msg);
	if (chore->entry != NULL)
		chore_reply(chore, 201, describe(naming->kind, chore->entry, NULL));
	else
		chore_reply_ok(chore, NULL);
}

static void
delete_replaced(struct chore *chore, const struct abx_error *)
{
	auto_json json_object *found = in_stock((struct naming *)chore);
	auto_json json_object *replaced = js_array();
	struct abx_error failure;

	if (forget_lost((struct naming *)chore, &failure) < 0)
		log_line("%s", failure.msg);
	/* A backend may answer an unchanged build with the ref that it had. */
	js_foreach (entry, found) {
		if (streq(entry_text(entry, "ref"), entry_text(chore->entry, "ref")))
			names_erase(chore->provider, entry);
		else
			js_append(replaced, js_ref(entry));
	}
	snapshots_delete(chore, replaced, reply_named);
}

static void
give_name(struct chore *chore, const struct abx_error *err)
{
	struct naming *naming = (struct naming *)chore;
	struct abx_error failure;

	if (err == NULL) {
		js_set(chore->entry, JS_STR("name", naming->name));
		js_set_all(chore->entry, naming->notes);
		if (names_save(chore->provider, &failure) == 0) {
			snapshots_survey(chore, naming->entries, NULL, delete_replaced);
			return;
		}
		js_remove(chore->entry, "name");
	}
	chore_fail(chore, err != NULL ? err : &failure);
}

static void
take_if_free(struct chore *chore, const struct abx_error *err)
{
	struct naming *naming = (struct naming *)chore;
	auto_json json_object *found = in_stock(naming);
	struct abx_error failure;

	if (err != NULL) {
		chore_fail(chore, err);
	} else if (js_count(found) > 0) {
		error_set(&failure, ABX_BAD_VALUE, "the %s %s exists already", naming->kind, naming->name);
		error_suggest(&failure, "Choose another name, or send \"replace\": true or pass --replace.");
		chore_fail(chore, &failure);
	} else if ((chore->entry = names_reserve(
			chore->account, FORM_CHECKPOINT, naming->kind, naming->name, &failure)) == NULL) {
		chore_fail(chore, &failure);
	} else {
		snapshots_take(chore, naming->sandbox_id, give_name);
	}
}

/* What a template was made from, for whoever made it. */
static json_object *
read_notes(json_object *fields, struct abx_error *err)
{
	const char *fingerprint = "", *recipe = "";

	if (js_read(fields, err, JS_FIELD("fingerprint", &fingerprint), JS_FIELD("recipe", &recipe)) < 0)
		return NULL;
	if (strlen(fingerprint) + strlen(recipe) > NOTE_MAX) {
		error_set(err, ABX_BAD_VALUE, "\"fingerprint\" and \"recipe\" are over %d bytes together", NOTE_MAX);
		return NULL;
	}
	return js_object(JS_OPTIONAL(JS_REF("fingerprint", js_get(fields, "fingerprint"))),
	    JS_OPTIONAL(JS_REF("recipe", js_get(fields, "recipe"))));
}

static int
handle_save(struct request *req, struct abx_error *err)
{
	const char *name;
	bool replace = false;

	if (js_read(req->body, err, JS_FIELD("name", &name, .required = true), JS_FIELD("replace", &replace)) < 0 ||
	    epp_name_check(name, err) < 0)
		return -1;

	auto_json json_object *notes = read_notes(streq(kind_of(req), FORM_TEMPLATE) ? req->body : NULL, err);
	struct naming *naming = notes != NULL ? naming_begin(req, name, err) : NULL;
	if (naming == NULL)
		return -1;
	naming->notes = take(&notes);
	snapshots_survey(&naming->chore, replace ? NULL : naming->entries, NULL, take_if_free);
	return 0;
}

static int
read_name(struct request *req, const char **ret_name, struct abx_error *err)
{
	return js_read(req->path, err, JS_FIELD("name", ret_name, .required = true));
}

/* An upload is the request's own work, so the chore begins only once the provider has answered. */
static void
on_imported(json_object *, const struct abx_error *err, void *arg)
{
	struct request *req = arg;
	struct abx_error failure;
	struct naming *naming = err == NULL ? naming_begin(req, entry_text(req->path, "name"), &failure) : NULL;

	if (naming != NULL)
		snapshots_survey(&naming->chore, naming->entries, NULL, delete_replaced);
	else
		request_fail(req, err != NULL ? err : &failure);
}

static int
handle_import(struct request *req, struct abx_error *err)
{
	const char *name;

	if (read_name(req, &name, err) < 0 || epp_name_check(name, err) < 0)
		return -1;

	auto_json json_object *params = js_object(JS_STR("name", name));
	return transfer_send_body_then(req, "template.import", params, SNAPSHOT_TIMEOUT_MS, on_imported, err);
}

struct build {
	json_object *entry, *notes;
};

static void
build_release(void *state)
{
	struct build *build = state;

	names_release(&build->entry);
	js_release(&build->notes);
}

static void
on_built(json_object *result, const struct abx_error *err, void *arg)
{
	struct request *req = arg;
	struct build *build = req->state;
	struct abx_error failure;
	struct naming *naming = naming_begin(req, entry_text(req->path, "name"), &failure);

	if (naming == NULL) {
		request_fail(req, &failure);
		return;
	}
	naming->chore.entry = take(&build->entry);
	naming->notes = take(&build->notes);
	give_name(&naming->chore, snapshots_settle(&naming->chore, result, err, &failure) < 0 ? &failure : NULL);
}

static int
handle_build(struct request *req, struct abx_error *err)
{
	struct build *build = request_new_state(req, sizeof(*build), build_release);
	const char *name, *dockerfile = "Dockerfile";

	if (read_name(req, &name, err) < 0 || epp_name_check(name, err) < 0 ||
	    js_read(req->query, err, JS_FIELD("dockerfile", &dockerfile)) < 0 ||
	    (build->notes = read_notes(req->query, err)) == NULL ||
	    (build->entry = names_reserve(req->account, FORM_TEMPLATE, FORM_TEMPLATE, name, err)) == NULL)
		return -1;

	auto_json json_object *params =
	    js_object(JS_REF("tag", js_get(build->entry, "tag")), JS_STR("dockerfile", dockerfile));
	return transfer_send_body_then(req, "template.build", params, SNAPSHOT_TIMEOUT_MS, on_built, err);
}

static int
compare_names(const void *a, const void *b)
{
	return strcmp(entry_text(*(json_object *const *)a, "name"), entry_text(*(json_object *const *)b, "name"));
}

static void
reply_list(struct chore *chore, const struct abx_error *err)
{
	struct naming *naming = (struct naming *)chore;
	struct abx_error loaded_before;

	if (err != NULL) {
		chore_fail(chore, err);
		return;
	}

	auto_json json_object *by_name = js_object();
	auto_json json_object *own = js_copy(naming->lists_own ? js_get(chore->stock, FORM_TEMPLATE) : NULL);
	js_foreach_member (entry, names_entries(chore->provider, &loaded_before))
		js_remove(own, entry_text(entry.value, "ref"));
	js_foreach_member (item, own)
		js_set(by_name, JS_OWN(item.key, describe(naming->kind, NULL, item.value)));
	js_foreach (entry, naming->entries) {
		json_object *item = snapshots_item(chore, entry);

		if (item != NULL && js_has(entry, "name"))
			js_set(by_name, JS_OWN(entry_text(entry, "name"), describe(naming->kind, entry, item)));
	}

	json_object *rows = js_array();
	js_foreach_member (row, by_name)
		js_append(rows, js_ref(row.value));
	js_sort(rows, compare_names);
	chore_reply(
	    chore, 200, js_object(JS_OWN(streq(naming->kind, FORM_CHECKPOINT) ? "checkpoints" : "templates", rows)));
}

static void
reply_own(struct chore *chore, const struct abx_error *err)
{
	if (err != NULL) {
		chore_fail(chore, err);
		return;
	}

	json_object *item = snapshots_item(chore, js_at(((struct naming *)chore)->entries, 0)), *rows = js_array();
	if (item != NULL)
		js_append(rows, describe(FORM_TEMPLATE, NULL, item));
	chore_reply(chore, 200, js_object(JS_OWN("templates", rows)));
}

static int
handle_list(struct request *req, struct abx_error *err)
{
	bool only_prepared = false;
	const char *stock = NULL;
	struct naming *naming =
	    js_read_text(req->query, err, JS_FIELD("prepared", &only_prepared), JS_FIELD("stock", &stock)) < 0
	    ? NULL
	    : naming_begin(req, "", err);

	if (naming == NULL)
		return -1;
	if (stock != NULL && streq(naming->kind, FORM_TEMPLATE)) {
		js_append(naming->entries, js_object(JS_STR("form", FORM_TEMPLATE), JS_STR("ref", stock)));
		snapshots_survey(&naming->chore, naming->entries, NULL, reply_own);
		return 0;
	}
	js_foreach_member (entry, names_entries(naming->chore.provider, err))
		if (js_has(entry.value, "name") && streq(entry_text(entry.value, "kind"), naming->kind))
			js_append(naming->entries, js_ref(entry.value));
	naming->lists_own = streq(naming->kind, FORM_TEMPLATE) && !only_prepared;
	snapshots_survey(&naming->chore, naming->entries, naming->lists_own ? FORM_TEMPLATE : NULL, reply_list);
	return 0;
}

static void
on_own_deleted(json_object *result, const struct abx_error *err, void *arg)
{
	struct naming *naming = (struct naming *)chore_of(arg);
	struct abx_error refusal;

	if (err == NULL && js_is_bool(js_get(result, "in_use"), true)) {
		error_set(&refusal, ABX_BAD_VALUE, "a sandbox still uses the template %.200s", naming->name);
		error_suggest(&refusal, "Kill the sandbox first.");
		err = &refusal;
	}
	chore_reply_ok(&naming->chore, err);
}

static void
delete_found(struct chore *chore, const struct abx_error *err)
{
	struct naming *naming = (struct naming *)chore;
	auto_json json_object *found = in_stock(naming);
	bool is_template = streq(naming->kind, FORM_TEMPLATE);
	struct abx_error failure;
	int lost = err == NULL ? forget_lost(naming, &failure) : 0;

	if (err != NULL || lost < 0) {
		chore_fail(chore, err != NULL ? err : &failure);
	} else if (js_count(found) > 0 || lost > 0) {
		snapshots_delete(chore, found, chore_reply_ok);
	} else if (is_template && (chore->capabilities & EPP_TEMPLATES)) {
		step_call(&chore->step, "template.delete", js_object(JS_STR("ref", naming->name)), SNAPSHOT_TIMEOUT_MS,
		    on_own_deleted);
	} else {
		names_not_found(chore->provider, naming->kind, naming->name, &failure);
		chore_fail(chore, &failure);
	}
}

static int
handle_delete(struct request *req, struct abx_error *err)
{
	const char *name;
	struct naming *naming = read_name(req, &name, err) < 0 ? NULL : naming_begin(req, name, err);

	if (naming == NULL)
		return -1;
	snapshots_survey(&naming->chore, naming->entries, NULL, delete_found);
	return 0;
}

const struct route snapshot_routes[] = {
	{ "POST", "/sandboxes/:id/checkpoints", ROUTE_SANDBOX, EPP_CHECKPOINTS, .handle = handle_save },
	{ "GET", "/checkpoints", ROUTE_PROVIDER, EPP_CHECKPOINTS, .handle = handle_list },
	{ "DELETE", "/checkpoints/:name", ROUTE_PROVIDER, EPP_CHECKPOINTS, .handle = handle_delete },
	{ "POST", "/sandboxes/:id/fork", ROUTE_SANDBOX, EPP_CHECKPOINTS | EPP_FORK, .handle = fork_sandbox },
	{ "POST", "/sandboxes/:id/templates", ROUTE_SANDBOX, EPP_CHECKPOINTS, .handle = handle_save },
	{ "GET", "/templates", ROUTE_PROVIDER, EPP_CHECKPOINTS | EPP_TEMPLATES, .handle = handle_list },
	{ "DELETE", "/templates/:name", ROUTE_PROVIDER, EPP_CHECKPOINTS | EPP_TEMPLATES, .handle = handle_delete },
	{ "PUT", "/templates/:name", ROUTE_PROVIDER, EPP_TEMPLATE_IMPORT, .handle = handle_import, .raw_body = true },
	{ "PUT", "/templates/:name/build", ROUTE_PROVIDER, EPP_TEMPLATE_BUILD, .handle = handle_build,
	    .raw_body = true },
	{ "POST", "/prune", ROUTE_PROVIDER, EPP_LIFECYCLE, .handle = prune_provider },
	{ 0 },
};
