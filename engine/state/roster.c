#include "engine/state/roster.h"

#include <fcntl.h>

#include "engine/home.h"
#include "engine/store/digest.h"
#include "engine/system/log.h"
#include "epp/tree.h"

#define ROSTER_VERSION 1
#define KEPT_S (INT64_C(30) * 86400)
#define START_SLACK_MS 2000 /* a backend may round the time in one answer and not in another */

/* When each live sandbox ends, by its file.  It is read from the files when it is first needed. */
static json_object *ends;

static char *
entry_path(const struct account *account, const char *sandbox_id)
{
	return home_path("roster/%s/%s", account->provider, digest_text(sandbox_id).hex);
}

/* Of what the provider is given, which is the same however a client spells the connection. */
static struct digest
account_digest(const struct account *account)
{
	const struct settings *settings = &account->launch.settings;
	auto_json json_object *given = js_object(JS_REF("config", settings->config), JS_REF("core", settings->core));
	auto_json json_object *sorted = js_sorted(given);

	return digest_text(js_print(sorted, NULL));
}

static json_object *
read_entry(const char *path)
{
	struct abx_error not_ours;
	auto_json json_object *entry = js_load(AT_FDCWD, path, KIB, &not_ours);

	return js_as_number(js_get(entry, "version")) == ROSTER_VERSION ? take(&entry) : NULL;
}

static bool
time_of(json_object *object, const char *key, int64_t *ret_ms)
{
	const char *text = js_as_string(js_get(object, key));

	return text != NULL && iso_time_parse(text, ret_ms);
}

static void
note_end(const char *path, json_object *entry)
{
	int64_t end_ms;

	if (ends != NULL && time_of(entry, "end_at", &end_ms))
		js_set(ends, JS_INT(path, end_ms));
}

/* In place, since a torn file only hides the sandbox from pruning.  Emptying it first would make ext4 flush it. */
static int
overwrite(const char *path, const char *text)
{
	auto_fd int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	return fd < 0 || write_all(fd, text, strlen(text)) < 0 ? -1 : ftruncate(fd, (off_t)strlen(text));
}

static void
write_entry(const char *path, json_object *entry, int64_t timeout_s)
{
	js_set(entry, JS_STR("end_at", iso_time_format(wall_ms() + timeout_s * 1000).text));
	note_end(path, entry);

	const char *text = js_print(entry, NULL);
	if (overwrite(path, text) < 0 && (tree_make_parent(AT_FDCWD, path, 0700) < 0 || overwrite(path, text) < 0))
		log_line("cannot write %s: %s", path, strerror(errno));
}

void
roster_add(const struct account *account, json_object *info, int64_t timeout_s)
{
	static int64_t next_sweep_ms;
	auto_free char *path = entry_path(account, js_as_text(js_get(info, "sandbox_id")));
	auto_json json_object *entry =
	    js_object(JS_INT("version", ROSTER_VERSION), JS_STR("account", account_digest(account).hex),
		JS_STR("made_at", iso_time_format(wall_ms()).text), JS_REF("started_at", js_get(info, "started_at")));

	write_entry(path, entry, timeout_s);
	*strrchr(path, '/') = '\0';
	home_sweep(path, KEPT_S, &next_sweep_ms);
}

void
roster_renew(const struct account *account, const char *sandbox_id, int64_t timeout_s)
{
	auto_free char *path = entry_path(account, sandbox_id);
	auto_json json_object *entry = read_entry(path);

	if (entry != NULL)
		write_entry(path, entry, timeout_s);
}

void
roster_remove(const struct account *account, const char *sandbox_id)
{
	auto_free char *path = entry_path(account, sandbox_id);

	unlink(path);
	if (ends != NULL)
		js_remove(ends, path);
}

static void
read_ends(void)
{
	auto_free char *top = home_path("roster");
	auto_strv struct strv providers = { 0 };

	ends = js_object();
	strv_list_folder(&providers, AT_FDCWD, top);
	for (size_t i = 0; i < providers.count; i++) {
		auto_free char *folder = xformat("%s/%s", top, providers.items[i]);
		auto_strv struct strv names = { 0 };

		strv_list_folder(&names, AT_FDCWD, folder);
		for (size_t j = 0; j < names.count; j++) {
			auto_free char *path = xformat("%s/%s", folder, names.items[j]);
			auto_json json_object *entry = read_entry(path);

			note_end(path, entry);
		}
	}
}

size_t
roster_count_live(void)
{
	int64_t now_ms = wall_ms();

	if (ends == NULL)
		read_ends();
	js_foreach_member (end, ends)
		if (js_as_number(end.value) <= now_ms)
			js_remove(ends, end.key);
	return js_count(ends);
}

json_object *
roster_counted(const struct account *account)
{
	auto_free char *folder = home_path("roster/%s/", account->launch.plugin->manifest->id);
	struct digest own = account_digest(account);
	json_object *paths = js_object();

	js_foreach_member (end, ends) {
		auto_json json_object *entry = has_prefix(end.key, folder) ? read_entry(end.key) : NULL;

		if (streq(js_as_text(js_get(entry, "account")), own.hex))
			js_set(paths, JS_BOOL(end.key, true));
	}
	return paths;
}

void
roster_discount(const struct account *account, json_object *counted, json_object *listed)
{
	js_foreach_member (id, listed) {
		auto_free char *path = entry_path(account, id.key);

		js_remove(counted, path);
	}
	js_foreach_member (path, counted)
		js_remove(ends, path.key);
}

int64_t
roster_age_s(const struct account *account, const char *sandbox_id)
{
	auto_free char *path = entry_path(account, sandbox_id);
	auto_json json_object *entry = read_entry(path);
	int64_t made_ms;

	return time_of(entry, "made_at", &made_ms) ? (wall_ms() - made_ms) / 1000 : 0;
}

/* An id alone proves nothing: a backend may hand it out again, and so may another account's. */
static bool
is_same(const struct account *account, json_object *entry, json_object *info)
{
	int64_t noted_ms, listed_ms;

	if (time_of(entry, "started_at", &noted_ms) && time_of(info, "started_at", &listed_ms))
		return llabs(noted_ms - listed_ms) <= START_SLACK_MS;
	return streq(js_as_text(js_get(entry, "account")), account_digest(account).hex);
}

char *
roster_judge(const struct account *account, json_object *info)
{
	auto_free char *path = entry_path(account, js_as_text(js_get(info, "sandbox_id")));
	auto_json json_object *entry = read_entry(path);
	int64_t end_ms;

	/* Some backends keep a paused sandbox for good, and their users count on it. */
	if (entry == NULL || !is_same(account, entry, info) || streq(js_as_text(js_get(info, "status")), "paused"))
		return NULL;
	if ((time_of(info, "end_at", &end_ms) || time_of(entry, "end_at", &end_ms)) && end_ms < wall_ms())
		return xformat("its timeout passed at %s", iso_time_format(end_ms).text);
	return NULL;
}
