#include "engine/store/catalog.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "engine/home.h"
#include "engine/store/digest.h"
#include "engine/store/integrity.h"

#define RECEIPT_MAX (16 * MIB)

static LIST_HEAD(, plugin) cache;

static struct file_stamp
stamp_of(const char *path)
{
	struct stat st;

	if (path == NULL || stat(path, &st) < 0)
		return (struct file_stamp){ 0 };
	return (
	    struct file_stamp){ (int64_t)st.st_ino, st.st_size, st.st_ctim.tv_sec * 1000000000 + st.st_ctim.tv_nsec };
}

static bool
unchanged(const char *path, const struct file_stamp *stamp)
{
	struct file_stamp now = stamp_of(path);

	return memcmp(&now, stamp, sizeof(now)) == 0;
}

bool
catalog_has(const char *id)
{
	auto_free char *path = home_path("providers/%s/" RECEIPT_NAME, id);

	return manifest_id_valid(id) && (manifest_is_builtin(id) || access(path, F_OK) == 0);
}

static int
check_installed(const char *id, struct abx_error *err)
{
	if (!manifest_id_valid(id)) {
		error_set(err, ABX_CONFIG, "\"%.80s\" is not a provider's id", id);
		return error_suggest(err, "An id is in lower case: `abx provider list` shows them.");
	}
	return catalog_has(id) ? 0 : error_set(err, ABX_NO_PROVIDER, "the provider %s is not installed", id);
}

json_object *
catalog_receipt(const char *id, struct abx_error *err)
{
	if (check_installed(id, err) < 0)
		return NULL;

	auto_free char *path = home_path("providers/%s/" RECEIPT_NAME, id);
	auto_json json_object *receipt = js_load(AT_FDCWD, path, RECEIPT_MAX, err);
	int64_t version;
	if (receipt != NULL &&
	    js_read(receipt, err, JS_FIELD("receipt_version", &version, .min = 1, .max = RECEIPT_VERSION)) == 0)
		return take(&receipt);
	error_recode(err, ABX_INTEGRITY, "%s", path);
	return NULL;
}

static int
read_receipt(struct plugin *plugin, const char *id, struct abx_error *err)
{
	const char *linked;

	if (js_read(plugin->receipt, err, JS_FIELD("trust", &plugin->trust, .required = true)) < 0)
		return -1;
	if (!streq(plugin->trust, "link")) {
		plugin->root = home_path("providers/%s", id);
		return js_read(plugin->receipt, err, JS_FIELD("tree_sha256", &plugin->tree_sha256, .required = true));
	}
	if (js_read(js_get(plugin->receipt, "source"), err, JS_FIELD("path", &linked, .required = true)) < 0)
		return -1;
	plugin->root = xstrdup(linked);
	return 0;
}

static struct plugin *
load(const char *id, bool builtin, struct abx_error *err)
{
	auto_plugin struct plugin *plugin = plugin_ref(xalloc(sizeof(*plugin)));

	if (builtin) {
		plugin->root = xformat("%s/providers/%s", home_libexec(), id);
		plugin->trust = "builtin";
	} else {
		plugin->receipt_path = home_path("providers/%s/" RECEIPT_NAME, id);
		plugin->receipt_stamp = stamp_of(plugin->receipt_path);
		if ((plugin->receipt = catalog_receipt(id, err)) == NULL)
			return NULL;
		if (read_receipt(plugin, id, err) < 0) {
			error_recode(err, ABX_INTEGRITY, "%s", plugin->receipt_path);
			return NULL;
		}
	}

	plugin->manifest_path = xformat("%s/" MANIFEST_NAME, plugin->root);
	plugin->manifest_stamp = stamp_of(plugin->manifest_path);
	if ((plugin->manifest = manifest_load(plugin->root, err)) == NULL)
		return NULL;
	if (!streq(plugin->manifest->id, id)) {
		error_set(err, ABX_MANIFEST, "%s: the id is %s, but it was installed as %s", plugin->manifest_path,
		    plugin->manifest->id, id);
		return NULL;
	}
	return take(&plugin);
}

struct plugin *
catalog_get(const char *id, struct abx_error *err)
{
	struct plugin *plugin;

	LIST_FOREACH (plugin, &cache, entry)
		if (streq(plugin->manifest->id, id))
			break;
	if (plugin != NULL) {
		/* A built-in changes only together with the engine. */
		if (plugin->receipt == NULL ||
		    (unchanged(plugin->receipt_path, &plugin->receipt_stamp) &&
			unchanged(plugin->manifest_path, &plugin->manifest_stamp)))
			return plugin_ref(plugin);
		LIST_REMOVE(plugin, entry);
		plugin_release(&plugin);
	}

	if (check_installed(id, err) < 0 || (plugin = load(id, manifest_is_builtin(id), err)) == NULL)
		return NULL;
	LIST_INSERT_HEAD(&cache, plugin, entry);
	return plugin_ref(plugin);
}

struct plugin *
catalog_get_intact(const char *id, struct abx_error *err)
{
	auto_plugin struct plugin *plugin = catalog_get(id, err);

	return plugin == NULL || plugin_verify(plugin, err) < 0 ? NULL : take(&plugin);
}

struct plugin *
catalog_get_displaced(const struct plugin *builtin)
{
	struct abx_error none;

	return builtin->receipt == NULL ? load(builtin->manifest->id, false, &none) : NULL;
}

struct plugin *
plugin_ref(struct plugin *plugin)
{
	plugin->references++;
	return plugin;
}

void
plugin_release(struct plugin **slot)
{
	struct plugin *plugin = take(slot);

	if (plugin == NULL || --plugin->references > 0)
		return;
	manifest_free(plugin->manifest);
	js_release(&plugin->receipt);
	free(plugin->root);
	free(plugin->manifest_path);
	free(plugin->receipt_path);
	free(plugin);
}

static json_object *
describe(const char *id)
{
	struct abx_error err;
	auto_plugin struct plugin *plugin = catalog_get(id, &err);
	const struct manifest broken = { .name = id, .version = "", .kind = "" };
	const struct manifest *manifest = plugin != NULL ? plugin->manifest : &broken;

	return js_object(JS_STR("id", id), JS_STR("name", manifest->name), JS_STR("version", manifest->version),
	    JS_STR("kind", manifest->kind), JS_STR("trust", plugin != NULL ? plugin->trust : ""),
	    JS_OWN("features", epp_capability_names(manifest->capabilities & EPP_FEATURES)),
	    JS_OWN("extensions", epp_capability_names(manifest->capabilities & EPP_EXTENSIONS)),
	    JS_STR("error", plugin != NULL ? NULL : err.msg));
}

json_object *
catalog_describe(void)
{
	auto_free char *builtins = xformat("%s/providers", home_libexec());
	auto_free char *store = home_path("providers");
	auto_strv struct strv ids = { 0 };
	json_object *providers = js_array();

	/* A folder that is missing holds no providers. */
	strv_list_folder(&ids, AT_FDCWD, builtins);
	strv_list_folder(&ids, AT_FDCWD, store);
	for (size_t i = 0; i < ids.count; i++)
		if ((i == 0 || !streq(ids.items[i], ids.items[i - 1])) && catalog_has(ids.items[i]))
			js_append(providers, describe(ids.items[i]));
	return providers;
}

/* Whether a process that was set up for one may run the other. */
static bool
same_terms(const struct plugin *a, const struct plugin *b)
{
	return json_object_equal(js_get(a->receipt, "consented"), js_get(b->receipt, "consented")) &&
	    json_object_equal(a->manifest->command, b->manifest->command);
}

int
plugin_verify(const struct plugin *plugin, struct abx_error *err)
{
	const char *id = plugin->manifest->id;

	if (plugin->tree_sha256 == NULL || integrity_check(id, plugin->root, plugin->tree_sha256, err) == 0)
		return 0;
	if (unchanged(plugin->receipt_path, &plugin->receipt_stamp))
		return -1;

	/* An installation has overtaken this start: the files answer to the new receipt. */
	auto_plugin struct plugin *successor = load(id, false, err);
	if (successor != NULL && same_terms(plugin, successor))
		return plugin_verify(successor, err);
	error_set(err, ABX_PROVIDER_DIED, "the provider %s was replaced or removed while it started", id);
	return error_suggest(err, "Try again.");
}
