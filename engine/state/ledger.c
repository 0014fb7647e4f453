#include "engine/state/ledger.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "engine/home.h"
#include "epp/tree.h"

#define LEDGER_VERSION 1
#define ENTRY_MAX (16 * MIB)
#define KEPT_MS (INT64_C(24) * 3600 * 1000)

struct ledger_key
ledger_key(const struct account *account, const char *key, json_object *params)
{
	auto_free char *scoped = xformat("%s\n%s\n%s", account->provider, account->fingerprint, key);
	auto_json json_object *request = js_sorted(params);

	js_remove(request, "request_timeout"); /* a retry may well be more patient */
	return (struct ledger_key){ digest_text(scoped), digest_text(js_print(request, NULL)) };
}

static char *
entry_path(const struct ledger_key *key)
{
	return home_path("idempotency/%s", key->name.hex);
}

static bool
expired(const char *path)
{
	struct stat st;

	return stat(path, &st) == 0 && wall_ms() - st.st_mtime * 1000 > KEPT_MS;
}

int
ledger_check_same(const char *first_request, const struct ledger_key *repeat, struct abx_error *err)
{
	if (streq(first_request, repeat->request.hex))
		return 0;
	error_set(err, ABX_BAD_VALUE, "this Idempotency-Key was used before with a different body");
	return error_suggest(err, "Repeat the first request exactly, or choose a new key.");
}

int
ledger_look_up(const struct ledger_key *key, json_object **ret_sandbox, struct abx_error *err)
{
	auto_free char *path = entry_path(key);
	size_t len;
	auto_free char *text = read_file_at(AT_FDCWD, path, ENTRY_MAX, &len);
	json_object *sandbox = NULL;
	const char *request;
	int64_t version;

	if (text == NULL && errno != ENOENT)
		return error_errno(err, ABX_INTERNAL, "cannot read %s", path);
	if (text == NULL || expired(path))
		return LEDGER_NEW;
	if (len == 0)
		return LEDGER_UNSETTLED; /* as a power cut may leave it */

	auto_json json_object *entry = js_parse(text, len, err);
	if (entry == NULL ||
	    js_read(entry, err, JS_FIELD("version", &version, .required = true, .min = 1, .max = LEDGER_VERSION),
		JS_FIELD("request", &request, .required = true), JS_FIELD("sandbox", &sandbox, .shape = JS_OBJECT)) < 0)
		return error_recode(err, ABX_INTERNAL, "%s", path);
	if (ledger_check_same(request, key, err) < 0)
		return -1;
	*ret_sandbox = js_ref(sandbox);
	return sandbox != NULL ? LEDGER_SETTLED : LEDGER_UNSETTLED;
}

int
ledger_write(const struct ledger_key *key, json_object *sandbox, struct abx_error *err)
{
	static int64_t next_sweep_ms;
	auto_free char *folder = home_path("idempotency");
	auto_fd int dir = tree_make(AT_FDCWD, folder, 0700) < 0 ? -1 : open(folder, O_PATH | O_CLOEXEC);
	auto_json json_object *entry = js_object(
	    JS_INT("version", LEDGER_VERSION), JS_STR("request", key->request.hex), JS_REF("sandbox", sandbox));

	if (dir < 0 || draft_write(dir, key->name.hex, 0600, js_print(entry, NULL)) < 0)
		return error_errno(err, ABX_INTERNAL, "cannot record the Idempotency-Key in %s", folder);
	home_sweep(folder, KEPT_MS / 1000, &next_sweep_ms);
	return 0;
}

void
ledger_erase(const struct ledger_key *key)
{
	auto_free char *path = entry_path(key);

	unlink(path);
}
