#include "cli/settings/settings.h"

#include <bsd/libutil.h>
#include <ctype.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "cli/rewrite.h"
#include "cli/settings/dotenv.h"
#include "cli/settings/toml_edit.h"
#include "engine/home.h"
#include "engine/manifest/toml.h"
#include "engine/store/catalog.h"
#include "epp/text.h"

#define FILE_MAX MIB
#define DEFAULT_PROVIDER_PATH "core.provider"

char *
settings_read(const char *path, struct abx_error *err)
{
	size_t len = 0;
	auto_free char *text = read_file_at(AT_FDCWD, path, FILE_MAX, &len);

	if (text == NULL && errno == ENOENT)
		return xstrdup("");
	if (text != NULL && strlen(text) == len)
		return xstrdup(text + (has_prefix(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0));
	if (text == NULL)
		error_errno(err, ABX_CONFIG, "cannot read %s", path);
	else
		error_set(err, ABX_CONFIG, "%s is not UTF-8 text: it has NUL bytes, as UTF-16 does", path);
	error_suggest(err, "Make it a readable UTF-8 file of at most %zu KiB, or remove it.", FILE_MAX / KIB);
	return NULL;
}

static json_object *
parse_config(const char *path, const char *text, struct abx_error *err)
{
	char fault[256];
	json_object *tree = toml_parse(text, strlen(text), fault, sizeof(fault));

	if (tree == NULL) {
		error_set(err, ABX_CONFIG, "%s: %s", path, fault);
		error_suggest(err, "Correct that line in an editor. Text needs quotes: key = \"value\".");
	}
	return tree;
}

json_object *
settings_read_config(struct abx_error *err)
{
	auto_free char *path = home_path(SETTINGS_CONFIG);
	auto_free char *text = settings_read(path, err);

	return text != NULL ? parse_config(path, text, err) : NULL;
}

char *
settings_variable(const char *provider, const char *key)
{
	char *name = provider != NULL ? xformat("ABX_%s_%s", provider, key) : xformat("ABX_%s", key);

	for (char *c = name; *c != '\0'; c++)
		*c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
	return name;
}

struct edit {
	int lock;
	char *path, *text;
	const char *line_end;
	struct buf result;
};

#define auto_edit __attribute__((cleanup(edit_release)))

static void
edit_release(struct edit *edit)
{
	close_at(&edit->lock);
	free(edit->path);
	free(edit->text);
	buf_release(&edit->result);
}

static int
edit_begin(struct edit *edit, const char *name, struct abx_error *err)
{
	auto_free char *lock_path = home_path("settings.lock");
	auto_free char *path = home_path("%s", name);

	if ((edit->lock = flopen(lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0600)) < 0) {
		error_errno(err, ABX_CONFIG, "cannot lock %s", lock_path);
		return -1;
	}
	edit->path = take(&path);
	if ((edit->text = settings_read(edit->path, err)) == NULL)
		return -1;
	edit->line_end = strstr(edit->text, "\r\n") != NULL ? "\r\n" : "\n";
	return 0;
}

static int
edit_commit(struct edit *edit, struct abx_error *err)
{
	if (streq(buf_text(&edit->result), edit->text))
		return 0;
	if (edit->result.len > FILE_MAX)
		return error_set(err, ABX_CONFIG, "%s would be over the limit of %zu KiB", edit->path, FILE_MAX / KIB);
	return rewrite_file(edit->path, &edit->result, 0600, err);
}

/* With only_if, the key must have that text now.  Returns 1 if it was edited. */
static int
edit_config(const char *path, json_object *value, const char *only_if, struct abx_error *err)
{
	auto_edit struct edit edit = { .lock = -1 };
	auto_json json_object *tree =
	    edit_begin(&edit, SETTINGS_CONFIG, err) < 0 ? NULL : parse_config(edit.path, edit.text, err);

	if (tree == NULL)
		return -1;
	if (only_if != NULL && !streq(js_as_text(toml_find(tree, path)), only_if))
		return 0;
	if (toml_edit(&edit.result, edit.text, path, value, edit.line_end))
		return edit_commit(&edit, err) < 0 ? -1 : 1;
	error_set(
	    err, ABX_CONFIG, "%s: %s is not a plain key of a plain table, so abx cannot change it", edit.path, path);
	return error_suggest(err, "Change it in an editor, or give its table a [header] in place of { braces }.");
}

int
settings_put_config(const char *path, json_object *value, struct abx_error *err)
{
	return edit_config(path, value, NULL, err) < 0 ? -1 : 0;
}

int
settings_set_default_provider(const char *id, struct abx_error *err)
{
	auto_json json_object *value = js_string(id);

	return settings_put_config(DEFAULT_PROVIDER_PATH, value, err);
}

int
settings_reset_default_provider(const char *id, struct abx_error *err)
{
	return edit_config(DEFAULT_PROVIDER_PATH, NULL, id, err);
}

static int
commit_variables(struct edit *edit, json_object *changes, struct abx_error *err)
{
	if (dotenv_edit(&edit->result, edit->text, changes, edit->line_end))
		return edit_commit(edit, err);
	error_set(
	    err, ABX_CONFIG, "%s has a quote that is not closed, so the change would alter other lines", edit->path);
	return error_suggest(err, "Close it in an editor.");
}

int
settings_put_variable(const char *name, const char *value, struct abx_error *err)
{
	auto_edit struct edit edit = { .lock = -1 };
	auto_json json_object *changes = js_object(JS_STR(name, value));

	if (value != NULL && dotenv_has_reference(value)) {
		error_set(err, ABX_CONFIG, "a .env file cannot hold a value with ${...}: other tools would expand it");
		return error_suggest(err, "Set the environment variable %s instead.", name);
	}
	if (edit_begin(&edit, SETTINGS_SECRETS, err) < 0)
		return -1;
	return commit_variables(&edit, changes, err);
}

static void
add_variable(json_object *variables, const char *provider, const char *key)
{
	auto_free char *name = settings_variable(provider, key);

	js_set(variables, JS_STR(name, provider != NULL ? provider : "abx itself"));
}

/* Add the variables that a provider reads, or with a NULL id those that all share. */
static void
add_variables(json_object *variables, const char *id, const struct manifest *manifest)
{
	for (const char *const *key = JS_CHOICES("sandbox_api_key", "sandbox_base_url", "sandbox_domain"); *key != NULL;
	     key++)
		add_variable(variables, id, *key);
	for (size_t i = 0; manifest != NULL && i < manifest->field_count; i++)
		add_variable(variables, id, manifest->fields[i].key);
}

/* The same for one that may be installed.  False if its manifest cannot tell. */
static bool
add_declared(json_object *variables, const char *id)
{
	struct abx_error absent;
	auto_plugin struct plugin *plugin = catalog_get(id, &absent);

	add_variables(variables, id, plugin != NULL ? plugin->manifest : NULL);
	return plugin != NULL;
}

/* Every id that has left a trace, whether or not it is installed now. */
static void
list_known_ids(struct strv *ids, json_object *config)
{
	auto_free char *builtins = xformat("%s/providers", home_libexec());
	auto_free char *store = home_path("providers");

	strv_list_folder(ids, AT_FDCWD, builtins);
	strv_list_folder(ids, AT_FDCWD, store);
	js_foreach_member (table, js_get(config, "providers"))
		strv_push(ids, xstrdup(table.key));
}

/* Each variable that is not that provider's alone, with who else reads it. */
static json_object *
foreign_variables(const char *id, const struct strv *ids)
{
	json_object *foreign = js_object();

	add_variables(foreign, NULL, NULL);
	for (size_t i = 0; i < ids->count; i++)
		if (!streq(ids->items[i], id))
			add_declared(foreign, ids->items[i]);
	return foreign;
}

int
settings_check_variables(const struct manifest *manifest, struct abx_error *err)
{
	auto_strv struct strv ids = { 0 };
	auto_json json_object *own = js_object();

	list_known_ids(&ids, NULL);
	add_variables(own, manifest->id, manifest);

	auto_json json_object *foreign = foreign_variables(manifest->id, &ids);
	js_foreach_member (variable, own) {
		if (!js_has(foreign, variable.key))
			continue;
		error_set(err, ABX_CONFLICT, "%s would share the variable %s with %s", manifest->id, variable.key,
		    js_as_text(js_get(foreign, variable.key)));
		return error_suggest(err, "Each would get the other's value. Ask its author for another id or key.");
	}
	return 0;
}

/* ABX_E2B_COMPATIBLE_KEY may be the "compatible_key" of e2b or the "key" of e2b-compatible.  In doubt, a line stays. */
static json_object *
variables_owned_by(const char *id, const char *text, json_object *config)
{
	auto_dotenv_entry struct dotenv_entry entry = { .end = text };
	auto_json json_object *owned = js_object();
	auto_strv struct strv ids = { 0 };
	auto_strv struct strv longer_prefixes = { 0 };
	auto_free char *prefix = settings_variable(id, "");
	bool has_manifest = add_declared(owned, id);

	list_known_ids(&ids, config);
	for (size_t i = 0; i < ids.count; i++)
		if (strlen(ids.items[i]) > strlen(id))
			strv_push(&longer_prefixes, settings_variable(ids.items[i], ""));
	while (dotenv_next(&entry)) {
		const char *name = buf_text(&entry.name);
		bool ours = has_prefix(name, prefix) && (!has_manifest || strchr(name + strlen(prefix), '_') == NULL);

		for (size_t i = 0; ours && i < longer_prefixes.count; i++)
			ours = !has_prefix(name, longer_prefixes.items[i]);
		if (ours)
			js_set(owned, JS_NULL(name));
	}

	auto_json json_object *foreign = foreign_variables(id, &ids);
	json_object *removals = js_object();
	js_foreach_member (variable, owned)
		if (!js_has(foreign, variable.key))
			js_set(removals, JS_NULL(variable.key));
	return removals;
}

int
settings_forget_provider(const char *id, struct abx_error *err)
{
	auto_free char *table = xformat("providers.%s", id);
	auto_json json_object *config = settings_read_config(err);
	auto_edit struct edit edit = { .lock = -1 };

	if (config == NULL || settings_put_config(table, NULL, err) < 0 || edit_begin(&edit, SETTINGS_SECRETS, err) < 0)
		return -1;

	auto_json json_object *owned = variables_owned_by(id, edit.text, config);
	return commit_variables(&edit, owned, err);
}
