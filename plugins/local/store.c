#include "plugins/local/store.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "epp/tree.h"
#include "plugins/local/sibling.h"
#include "plugins/local/state.h"

#define STORE_VERSION 1
#define RECORD "layer.json"
#define RECORD_MAX (16 * MIB)
#define PENDING "pending"
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

void
layer_close(struct layer *layer)
{
	close_at(&layer->dir);
	js_release(&layer->record);
}

char *
store_path(const char *data_dir, const char *id)
{
	return xformat("%s/layers/%s", data_dir, id);
}

static json_object *
read_record(const char *data_dir, const char *id, struct abx_error *err)
{
	auto_free char *path = xformat("%s/layers/%s/" RECORD, data_dir, id);
	size_t len;
	auto_free char *text = read_file_at(AT_FDCWD, path, RECORD_MAX, &len);
	int64_t version;

	if (text == NULL) {
		error_errno(err, errno == ENOENT ? ABX_NO_TEMPLATE : ABX_PROVIDER, "cannot read %s", path);
		return NULL;
	}

	auto_json json_object *record = js_parse(text, len, err);
	if (record != NULL &&
	    js_read(record, err, JS_FIELD("version", &version, .required = true, .min = 1, .max = STORE_VERSION)) == 0)
		return take(&record);
	error_recode(err, ABX_PROVIDER, "%s is damaged, or is a later abx's", path);
	return NULL;
}

static int
lock(const char *data_dir, struct layer *layer, int how)
{
	auto_free char *path = store_path(data_dir, layer->id);

	close_at(&layer->dir);
	return (layer->dir = open(path, FOLDER_FLAGS)) < 0 ? -1 : flock(layer->dir, how);
}

int
store_open_id(const char *data_dir, const char *id, struct layer *layer, struct abx_error *err)
{
	snprintf(layer->id, sizeof(layer->id), "%s", state_id_valid(id) ? id : "none");
	if (lock(data_dir, layer, LOCK_SH) < 0)
		return error_errno(
		    err, errno == ENOENT ? ABX_NO_TEMPLATE : ABX_PROVIDER, "cannot open the layer %.40s", id);
	return (layer->record = read_record(data_dir, layer->id, err)) == NULL ? -1 : 0;
}

static int
not_found(const char *shelf, const char *name, struct abx_error *err)
{
	const char *kind = streq(shelf, STORE_TEMPLATES) ? "template" : "checkpoint";

	error_set(err, ABX_NO_TEMPLATE, "there is no %s \"%.80s\"", kind, name);
	return error_suggest(err,
	    "Run `abx %s list`. \"base\" has this machine's programs, and `abx template import` adds an image.", kind);
}

/* The id that a name stands for, newly allocated; or NULL. */
static char *
resolve(const char *data_dir, const char *shelf, const char *name)
{
	auto_free char *path = xformat("%s/%s/%s", data_dir, shelf, name);
	char id[STATE_ID_LENGTH + 2] = "";
	struct abx_error no_name;

	return epp_name_check(name, &no_name) == 0 && readlink(path, id, sizeof(id) - 1) > 0 ? xstrdup(id) : NULL;
}

int
store_open(const char *data_dir, const char *shelf, const char *name, struct layer *layer, struct abx_error *err)
{
	/* The name may pass to a new layer just as the old one is opened. */
	for (int tries = 0; tries < 2; tries++) {
		auto_free char *id = resolve(data_dir, shelf, name);

		if (id != NULL && store_open_id(data_dir, id, layer, err) == 0)
			return 0;
		if (id != NULL && err->code != ABX_NO_TEMPLATE)
			return -1;
	}
	return not_found(shelf, name, err);
}

int
store_begin(const char *data_dir, struct layer *layer, struct abx_error *err)
{
	for (;;) {
		random_name(layer->id, sizeof(layer->id));

		auto_free char *path = store_path(data_dir, layer->id);
		if (tree_make_parent(AT_FDCWD, path, 0700) < 0 || mkdir(path, 0755) < 0)
			return error_file(err, "cannot make %s", path);
		/* Until it is locked, the folder looks abandoned, and may be collected. */
		if (lock(data_dir, layer, LOCK_SH) < 0 && errno != ENOENT)
			return error_file(err, "cannot lock %s", path);
		if (access(path, F_OK) == 0)
			return 0;
	}
}

int
store_publish(const char *data_dir, const char *shelf, const char *name, const struct layer *layer, json_object *origin,
    json_object *size, struct abx_error *err)
{
	auto_json json_object *record = js_copy(origin);
	auto_free char *path = xformat("%s/%s/%s", data_dir, shelf, name);

	js_remove(record, "delta");
	js_set(record, JS_INT("version", STORE_VERSION), JS_STR("created_at", iso_time_format(wall_ms()).text),
	    JS_REF("size", size));
	if (draft_write(layer->dir, RECORD, 0600, js_print(record, NULL)) < 0 ||
	    tree_make_parent(AT_FDCWD, path, 0700) < 0 || symlinkat(layer->id, layer->dir, "name") < 0 ||
	    renameat(layer->dir, "name", AT_FDCWD, path) < 0)
		return error_file(err, "cannot write %s", path);
	return 0;
}

int
store_withdraw(const char *data_dir, const char *shelf, const char *name, struct abx_error *err)
{
	auto_free char *id = resolve(data_dir, shelf, name);
	auto_free char *path = xformat("%s/%s/%s", data_dir, shelf, name);

	if (id == NULL)
		return not_found(shelf, name, err);
	return unlink(path) < 0 && errno != ENOENT ? error_file(err, "cannot remove %s", path) : 0;
}

/* A folder that has not been made yet is empty. */
static int
list_folder(const char *data_dir, const char *folder, struct strv *names, struct abx_error *err)
{
	auto_free char *path = xformat("%s/%s", data_dir, folder);

	return strv_list_folder(names, AT_FDCWD, path) < 0 && errno != ENOENT ? error_file(err, "cannot list %s", path)
									      : 0;
}

/* A set of ids. */
static json_object *
named_layers(const char *data_dir, struct abx_error *err)
{
	auto_json json_object *ids = js_object();

	for (const char *const *shelf = JS_CHOICES(STORE_TEMPLATES, STORE_CHECKPOINTS); *shelf != NULL; shelf++) {
		auto_strv struct strv names = { 0 };

		if (list_folder(data_dir, *shelf, &names, err) < 0)
			return NULL;
		for (size_t i = 0; i < names.count; i++) {
			auto_free char *id = resolve(data_dir, *shelf, names.items[i]);

			if (id != NULL)
				js_set(ids, JS_NULL(id));
		}
	}
	return take(&ids);
}

bool
store_is_named(const char *data_dir, const char *id)
{
	struct abx_error then_no;
	auto_json json_object *ids = named_layers(data_dir, &then_no);

	return js_has(ids, id);
}

int
store_list(const char *data_dir, const char *shelf, json_object *items, struct abx_error *err)
{
	auto_strv struct strv names = { 0 };

	if (list_folder(data_dir, shelf, &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		auto_free char *id = resolve(data_dir, shelf, names.items[i]);
		/* One that is damaged is listed too, so that it can be deleted. */
		auto_json json_object *record = id != NULL ? read_record(data_dir, id, err) : NULL;

		if (id != NULL)
			js_append(items,
			    js_object(JS_STR("ref", names.items[i]), JS_REF("created_at", js_get(record, "created_at")),
				JS_REF("size", js_get(record, "size"))));
	}
	return 0;
}

/* Only an image can lie under another layer.  What cannot be read may be anything. */
static bool
lies_under_another(const char *data_dir, const char *id, const struct strv *all)
{
	struct abx_error err;
	auto_json json_object *own = read_record(data_dir, id, &err);

	for (size_t i = 0; streq(js_as_text(js_get(own, "image")), id) && i < all->count; i++) {
		if (streq(all->items[i], id) || !state_id_valid(all->items[i]))
			continue;

		auto_json json_object *other = read_record(data_dir, all->items[i], &err);
		if (other != NULL ? streq(js_as_text(js_get(other, "image")), id) : err.code != ABX_NO_TEMPLATE)
			return true;
	}
	return false;
}

/* Returns 1 if it was unneeded.  Under the lock, nobody can name it or start to build on it. */
static int
collect_one(const char *data_dir, const char *id, bool dry_run, struct abx_error *err)
{
	auto_layer struct layer layer = LAYER_NONE;
	auto_free char *path = store_path(data_dir, id);
	auto_strv struct strv all = { 0 };

	snprintf(layer.id, sizeof(layer.id), "%s", id);
	if (lock(data_dir, &layer, LOCK_EX | LOCK_NB) < 0)
		return 0;

	auto_json json_object *named = named_layers(data_dir, err);
	if (named == NULL || list_folder(data_dir, "layers", &all, err) < 0)
		return -1;
	if (js_has(named, id) || lies_under_another(data_dir, id, &all))
		return 0;
	if (!dry_run &&
	    ((unlinkat(layer.dir, RECORD, 0) < 0 && errno != ENOENT) || sibling_remove_tree(AT_FDCWD, path) < 0))
		return errno == ENOENT ? 0 : error_file(err, "cannot remove %s", path);
	return 1;
}

int
store_collect(const char *data_dir, bool dry_run, json_object *found, struct abx_error *err)
{
	auto_free char *pending = store_path(data_dir, PENDING);
	auto_strv struct strv ids = { 0 };
	size_t kept = 0, removed = 0;

	if (!dry_run)
		unlink(pending);

	auto_json json_object *named = named_layers(data_dir, err);
	if (named == NULL || list_folder(data_dir, "layers", &ids, err) < 0)
		return -1;
	for (size_t i = 0; i < ids.count; i++) {
		if (!state_id_valid(ids.items[i]) || js_has(named, ids.items[i]))
			continue;

		int unneeded = collect_one(data_dir, ids.items[i], dry_run, err);
		if (unneeded < 0)
			return -1;
		if (unneeded && found != NULL)
			js_append(found, js_string(ids.items[i]));
		*(unneeded ? &removed : &kept) += 1;
	}
	if (dry_run || kept == 0)
		return 0;
	/* A checkpoint that has gone may have been the last on its image. */
	if (removed > 0)
		return store_collect(data_dir, false, found, err);
	write_file_at(AT_FDCWD, pending, O_CREAT, 0600, "");
	return 0;
}

bool
store_collection_pending(const char *data_dir)
{
	auto_free char *pending = store_path(data_dir, PENDING);

	return access(pending, F_OK) == 0;
}
