#include "engine/state/names.h"

#include <fcntl.h>

#include "engine/home.h"
#include "engine/store/digest.h"
#include "engine/system/log.h"
#include "epp/tree.h"

#define NAMES_VERSION 1
#define NAMES_FILE_MAX (128 * MIB)
#define ENTRIES_MAX 10000
#define PLACES_MAX 16
#define TAG_RANDOM_LENGTH 24

static json_object *loaded; /* by provider; only this engine writes the files */
static json_object *busy;   /* by tag: what it is to be called */

const char *
entry_text(json_object *entry, const char *key)
{
	const char *text = js_as_string(js_get(entry, key));

	return text != NULL ? text : "";
}

static json_object *
load(const char *provider, struct abx_error *err)
{
	auto_free char *path = home_path("names/%s.json", provider);
	auto_json json_object *file = js_load(AT_FDCWD, path, NAMES_FILE_MAX, err);
	json_object *entries;
	int64_t version;

	if (file == NULL && err->code == ABX_NO_FILE)
		return js_object();
	if (file != NULL &&
	    js_read(file, err, JS_FIELD("version", &version, .required = true, .min = 1, .max = NAMES_VERSION),
		JS_FIELD("entries", &entries, .required = true, .shape = JS_OBJECT)) == 0)
		return js_ref(entries);
	error_recode(err, ABX_INTERNAL, "%s", path);
	error_suggest(err, "It names your checkpoints and templates. Use the abx that wrote it, or repair it.");
	return NULL;
}

json_object *
names_entries(const char *provider, struct abx_error *err)
{
	if (loaded == NULL) {
		loaded = js_object();
		busy = js_object();
	}
	if (!js_has(loaded, provider))
		js_set(loaded, JS_OPTIONAL(JS_OWN(provider, load(provider, err))));
	return js_get(loaded, provider);
}

json_object *
names_find(const char *provider, const char *kind, const char *name, struct abx_error *err)
{
	json_object *entries = names_entries(provider, err), *found = entries != NULL ? js_array() : NULL;

	js_foreach_member (entry, entries)
		if (is_set(name) && streq(entry_text(entry.value, "name"), name) &&
		    streq(entry_text(entry.value, "kind"), kind))
			js_append(found, js_ref(entry.value));
	return found;
}

int
names_save(const char *provider, struct abx_error *err)
{
	auto_free char *folder = home_path("names");
	auto_free char *name = xformat("%s.json", provider);
	auto_fd int dir = tree_make(AT_FDCWD, folder, 0700) < 0 ? -1 : open(folder, O_PATH | O_CLOEXEC);
	auto_json json_object *file =
	    js_object(JS_INT("version", NAMES_VERSION), JS_REF("entries", js_get(loaded, provider)));
	auto_draft struct draft draft = DRAFT_NONE;
	size_t len;
	const char *text = js_print(file, &len);

	if (dir < 0 || draft_open(&draft, dir, 0600) < 0 || write_all(draft.fd, text, len) < 0 ||
	    fdatasync(draft.fd) < 0 || draft_commit(&draft, name) < 0)
		return error_errno(err, ABX_INTERNAL, "cannot write %s/%s", folder, name);
	return 0;
}

/* An account, less what often differs between two calls and never chooses the backend. */
static struct digest
place_of(const struct account *account)
{
	const struct settings *settings = &account->launch.settings;
	json_object *config = js_copy(settings->config), *environment = js_copy(settings->environment);
	auto_json json_object *place =
	    js_object(JS_OWN("config", config), JS_REF("core", settings->core), JS_OWN("environment", environment));

	js_remove(config, "network");
	js_remove(config, "allow");
	js_remove(environment, "SSH_AUTH_SOCK");
	for (const char *const *name = CONNECTION_NETWORK_VARIABLES; *name != NULL; name++)
		js_remove(environment, *name);

	auto_json json_object *sorted = js_sorted(place);
	return digest_text(js_print(sorted, NULL));
}

bool
names_was_at(json_object *entry, const struct account *account)
{
	return js_has(js_get(entry, "places"), place_of(account).hex);
}

bool
names_note_place(json_object *entry, const struct account *account)
{
	if (names_was_at(entry, account))
		return false;

	json_object *places = js_copy(js_get(entry, "places"));
	if (js_count(places) >= PLACES_MAX)
		js_remove(places, js_first_member(js_get(entry, "places")).key);
	js_set(places, JS_BOOL(place_of(account).hex, true));
	js_set(entry, JS_OWN("places", places));
	return true;
}

void
names_forget_place(json_object *entry, const struct account *account)
{
	js_remove(js_get(entry, "places"), place_of(account).hex);
}

static int
check_room(json_object *entries, const char *intent, const char *kind, const char *name, struct abx_error *err)
{
	js_foreach_member (other, busy)
		if (name != NULL && streq(js_as_string(other.value), intent))
			return error_set(err, ABX_BAD_VALUE, "the %s %s is being made by another request", kind, name);
	if (js_count(entries) < ENTRIES_MAX)
		return 0;
	error_set(err, ABX_QUOTA, "abx keeps at most %d checkpoints and templates of one provider", ENTRIES_MAX);
	return error_suggest(err, "Delete some, or run `abx prune`.");
}

json_object *
names_reserve(
    const struct account *account, const char *form, const char *kind, const char *name, struct abx_error *err)
{
	const char *provider = account->provider;
	json_object *entries = names_entries(provider, err);
	auto_free char *intent =
	    xformat("%s %s %s %s", provider, place_of(account).hex, kind, name != NULL ? name : "");
	char tag[sizeof("abx-") + TAG_RANDOM_LENGTH];

	if (entries == NULL || check_room(entries, intent, kind, name, err) < 0)
		return NULL;
	random_name(stpcpy(tag, "abx-"), TAG_RANDOM_LENGTH + 1);

	json_object *entry = js_object(JS_STR("tag", tag), JS_STR("form", form), JS_STR("kind", kind),
	    JS_STR("created_at", iso_time_format(wall_ms()).text));
	if (streq(kind, FORM_TEMPLATE))
		names_note_place(entry, account);
	js_set(entries, JS_OWN(tag, entry));
	if (names_save(provider, err) < 0) {
		js_remove(entries, tag);
		return NULL;
	}
	js_set(busy, JS_STR(tag, intent));
	return js_ref(entry);
}

void
names_release(json_object **entry)
{
	if (*entry != NULL)
		js_remove(busy, entry_text(*entry, "tag"));
	js_release(entry);
}

bool
names_busy(json_object *entry)
{
	return js_has(busy, entry_text(entry, "tag"));
}

void
names_erase(const char *provider, json_object *entry)
{
	auto_free char *tag = xstrdup(entry_text(entry, "tag"));
	struct abx_error err;

	js_remove(js_get(loaded, provider), tag);
	if (names_save(provider, &err) < 0)
		log_line("%s", err.msg);
}

int
names_not_found(const char *provider, const char *kind, const char *name, struct abx_error *err)
{
	error_set(err, ABX_NO_TEMPLATE, "the provider %s has no %s \"%.80s\"", provider, kind, name);
	return error_suggest(err, "Run `abx %s list` to see those that it has.", kind);
}
