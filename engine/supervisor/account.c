#include "engine/supervisor/account.h"

#include "engine/supervisor/process.h"
#include "engine/supervisor/trace.h"

static RB_HEAD(account_tree, account) accounts;

static struct {
	struct account *account;
	char *header;
	uint64_t checked_in_batch;
} last;

static int
compare_accounts(const struct account *a, const struct account *b)
{
	uintptr_t first = (uintptr_t)a->launch.plugin, second = (uintptr_t)b->launch.plugin;

	return first != second ? (first > second) - (first < second) : strcmp(a->fingerprint, b->fingerprint);
}

RB_FUNCTIONS(account_tree, account, entry, compare_accounts)

static void
account_free(struct account *account)
{
	if (last.account == account)
		last.account = NULL;
	child_release(&account->child);
	hybrid_release(&account->hybrid);
	settings_release(&account->launch.settings);
	plugin_release(&account->launch.plugin);
	free(account->fingerprint);
	free(account);
}

static struct account *
account_new(struct plugin *plugin, json_object *clean, const char *fingerprint, struct abx_error *err)
{
	struct account *account = xalloc(sizeof(*account));

	account->provider = plugin->manifest->id;
	account->manifest = plugin->manifest;
	account->launch.plugin = plugin_ref(plugin);
	account->fingerprint = xstrdup(fingerprint);
	if (connection_resolve(clean, plugin, &account->launch.settings, err) < 0) {
		account_free(account);
		return NULL;
	}
	account->child = child_new(&account->launch);
	account->hybrid.environment = js_ref(js_get(clean, "environment"));
	RB_INSERT(account_tree, &accounts, account);
	return account;
}

struct account *
account_get(json_object *connection, const char *named, struct abx_error *err)
{
	auto_json json_object *clean = connection_clean(connection, err);
	const char *id = clean != NULL ? connection_provider(clean, named, err) : NULL;
	auto_plugin struct plugin *plugin = id != NULL ? catalog_get(id, err) : NULL;

	if (plugin == NULL)
		return NULL;

	auto_free char *host = process_host(plugin);
	if (host != NULL && access(host, X_OK) < 0) {
		error_set(err, ABX_UNSUPPORTED, "the provider %s is of the kind %s, which this engine cannot run",
		    plugin->manifest->id, plugin->manifest->kind);
		return NULL;
	}

	/* Naming the default provider and leaving it out are the same connection. */
	js_remove(clean, "provider");
	struct account key = { .launch.plugin = plugin, .fingerprint = (char *)js_print(clean, NULL) };
	struct account *account = RB_FIND(account_tree, &accounts, &key);
	if (account == NULL)
		account = account_new(plugin, clean, key.fingerprint, err);
	return account != NULL ? account_ref(account) : NULL;
}

void
account_remember(struct account *account, const char *header)
{
	free(last.header);
	last.header = xstrdup(header);
	last.account = account;
}

struct account *
account_recall(const char *header, uint64_t batch)
{
	if (last.account == NULL || !streq(header, last.header))
		return NULL;
	if (last.checked_in_batch != batch) {
		struct plugin *known = last.account->launch.plugin;
		struct abx_error found_again_later;
		auto_plugin struct plugin *on_disk = catalog_get(known->manifest->id, &found_again_later);

		if (on_disk != known)
			return last.account = NULL;
		last.checked_in_batch = batch;
	}
	return account_ref(last.account);
}

struct account *
account_ref(struct account *account)
{
	trace_admit(account->launch.settings.secrets);
	account->references++;
	account->used_ms = monotonic_ms();
	return account;
}

void
account_release(struct account **slot)
{
	if (*slot != NULL)
		take(slot)->references--;
}

struct child *
account_session_child(struct account *account)
{
	if (account->manifest->capabilities & EPP_CONCURRENT)
		return child_ref(account->child);
	return child_new(&account->launch);
}

void
account_sweep(int64_t idle_ms)
{
	struct account *account, *next;

	RB_FOREACH_SAFE (account, account_tree, &accounts, next) {
		if (account->references == 0 && monotonic_ms() - account->used_ms >= idle_ms) {
			RB_REMOVE(account_tree, &accounts, account);
			account_free(account);
		}
	}
}
