#include "cli/store.h"

#include <ctype.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "cli/interrupt.h"
#include "engine/catalog.h"
#include "engine/digest.h"
#include "engine/home.h"
#include "epp/text.h"
#include "epp/tree.h"

#define FILES_MAX 2000
#define FILE_MAX_MIB 10
#define TREE_MAX_MIB 50
#define LOCK_NAME ".lock"
#define LOCK_WAIT_MS 10000
#define LOCK_POLL_MS 50
#define LOCK_STALE_S 300

bool
store_is_reserved(const char *id)
{
	return list_index(JS_CHOICES("default", "all", "none", "builtin", "core", "transport", "providers"), id) >= 0 ||
	    has_prefix(id, "abx-") || has_prefix(id, "shortcuts") ||
	    (has_prefix(id, "alicloud-") && !streq(id, "alicloud-container"));
}

int
store_check_id(const char *id, bool replace, struct abx_error *err)
{
	if (catalog_is_builtin(id))
		error_set(err, ABX_CONFLICT, "%s is the id of a built-in provider", id);
	else if (store_is_reserved(id))
		error_set(err, ABX_MANIFEST, "the id %s is reserved", id);
	else
		return replace || !catalog_has(id) ? 0 : error_set(err, ABX_CONFLICT, "%s is already installed", id);
	return error_suggest(err, "Give the provider another id in its " MANIFEST_NAME ".");
}

/* Whether every system that abx tools run on can hold this path. */
static bool
is_portable(const char *path)
{
	auto_free char *copy = xstrdup(path);

	for (char *rest = copy, *part; (part = strsep(&rest, "/")) != NULL;)
		if (fnmatch("@(*[. ]|@(con|prn|aux|nul|com[1-9]|lpt[1-9])?(.*))", part, FNM_EXTMATCH | FNM_CASEFOLD) ==
		    0)
			return false;
	return strchr(path, '\\') == NULL && utf8_valid(path, strlen(path));
}

static int
check_file(int root, const char *path, json_object *folded_paths, size_t *total, struct abx_error *err)
{
	auto_free char *folded = xstrdup(path);
	struct stat st;

	for (char *c = folded; *c != '\0'; c++)
		*c = (char)tolower((unsigned char)*c);
	if (js_has(folded_paths, folded))
		return error_set(
		    err, ABX_INSTALL, "%s and %s differ only in case", js_as_text(js_get(folded_paths, folded)), path);
	js_set(folded_paths, JS_STR(folded, path));
	if (!is_portable(path))
		return error_set(err, ABX_INSTALL, "the name %s is not portable", path);
	if (fstatat(root, path, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return error_errno(err, ABX_INSTALL, "cannot read %s", path);
	if (st.st_nlink > 1)
		return error_set(err, ABX_INSTALL, "%s is a hard link", path);
	if ((size_t)st.st_size > FILE_MAX_MIB * MIB)
		return error_set(err, ABX_INSTALL, "%s is larger than %d MiB", path, FILE_MAX_MIB);
	if ((*total += st.st_size) > TREE_MAX_MIB * MIB)
		return error_set(err, ABX_INSTALL, "its files are larger than %d MiB in all", TREE_MAX_MIB);
	return 0;
}

static int
check_tree(const char *root, struct strv *paths, struct abx_error *err)
{
	auto_fd int dir = open(root, O_PATH | O_CLOEXEC);
	auto_json json_object *folded_paths = js_object();
	size_t total = 0;

	if (faccessat(dir, "data", F_OK, AT_SYMLINK_NOFOLLOW) == 0)
		return error_set(err, ABX_INSTALL, "the top-level name data is kept for the provider's state");
	if (digest_list_tree(root, paths, err) < 0)
		return -1;
	if (paths->count > FILES_MAX)
		return error_set(err, ABX_INSTALL, "it has more than %d files", FILES_MAX);
	for (size_t i = 0; i < paths->count; i++)
		if (check_file(dir, paths->items[i], folded_paths, &total, err) < 0)
			return -1;
	return 0;
}

int
store_check_tree(const char *root, struct strv *paths, struct abx_error *err)
{
	if (check_tree(root, paths, err) == 0)
		return 0;
	error_recode(err, ABX_INSTALL, "cannot install %s", root);
	return error_suggest(err, "Remove the cause, or use the folder where it is, with --link.");
}

static int
copy_file(int from, int to, const char *path)
{
	struct stat st;
	size_t len;
	auto_free char *content = read_file_at(from, path, FILE_MAX_MIB * MIB, &len);

	if (content == NULL || fstatat(from, path, &st, 0) < 0 || tree_make_parent(to, path, 0700) < 0)
		return -1;

	auto_fd int fd = openat(to, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600 | (st.st_mode & S_IXUSR));
	return fd < 0 ? -1 : write_all(fd, content, len);
}

static int
fill_stage(const char *stage, json_object *receipt, const char *root, const struct strv *paths, struct abx_error *err)
{
	auto_fd int from = open(root, O_PATH | O_CLOEXEC);
	auto_fd int to = tree_make(AT_FDCWD, stage, 0700) < 0 ? -1 : open(stage, O_PATH | O_CLOEXEC);
	auto_json json_object *sorted = js_sorted(receipt);
	auto_free char *text = xformat("%s\n", js_print_pretty(sorted));
	const char *agreed = js_as_string(js_get(receipt, "tree_sha256"));
	struct digest copied;

	if (to < 0 || draft_write(to, RECEIPT_NAME, 0600, text) < 0)
		return error_errno(err, ABX_INSTALL, "cannot write to %s", stage);
	for (size_t i = 0; i < paths->count; i++)
		if (copy_file(from, to, paths->items[i]) < 0)
			return error_errno(err, ABX_INSTALL, "cannot copy %s", paths->items[i]);
	if (is_set(agreed) && (digest_tree(stage, &copied, err) < 0 || !streq(copied.hex, agreed)))
		return error_set(err, ABX_INSTALL, "%s changed while it was being installed", root);
	return 0;
}

static bool
lock_is_stale(int store)
{
	auto_free char *text = read_file_at(store, LOCK_NAME, KIB, NULL);
	struct stat st;
	int64_t pid;

	return (text != NULL && text_to_int(text, &pid) && kill((pid_t)pid, 0) < 0 && errno == ESRCH) ||
	    (fstatat(store, LOCK_NAME, &st, 0) == 0 && wall_ms() / 1000 - st.st_mtime > LOCK_STALE_S);
}

/* The other abx tools know only this kind of lock: a file that exists. */
static int
lock_store(int store, struct abx_error *err)
{
	auto_free char *pid = xformat("%d", getpid());
	int64_t deadline = monotonic_ms() + LOCK_WAIT_MS;

	while (write_file_at(store, LOCK_NAME, O_CREAT | O_EXCL, 0600, pid) < 0) {
		if (errno != EEXIST)
			return error_errno(err, ABX_INSTALL, "cannot lock the providers' folder");
		if (lock_is_stale(store) && unlinkat(store, LOCK_NAME, 0) == 0)
			continue;
		if (interrupt_wait(LOCK_POLL_MS) || monotonic_ms() > deadline) {
			error_set(err, ABX_INSTALL, "another installation is under way");
			return error_suggest(err, "If none is, remove providers/" LOCK_NAME " in the abx home.");
		}
	}
	return 0;
}

/* Afterwards stage holds the old files, or is gone. */
static int
swap_in(int store, const char *stage, const char *id, struct abx_error *err)
{
	auto_free char *old_data = xformat("%s/data", stage);
	auto_free char *new_data = xformat("%s/data", id);

	if (faccessat(store, id, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
		return renameat(store, stage, store, id) < 0 ? error_errno(err, ABX_INSTALL, "cannot add %s", id) : 0;
	if (renameat2(store, stage, store, id, RENAME_EXCHANGE) < 0)
		return error_errno(err, ABX_INSTALL, "cannot replace %s", id);
	if (renameat(store, old_data, store, new_data) == 0 || errno == ENOENT)
		return 0;
	error_errno(err, ABX_INSTALL, "cannot keep the data of %s", id);
	renameat2(store, stage, store, id, RENAME_EXCHANGE);
	return -1;
}

int
store_install(json_object *receipt, const char *root, const struct strv *paths, bool replace, struct abx_error *err)
{
	const char *id = js_as_string(js_get(receipt, "id"));
	char suffix[9];

	random_name(suffix, sizeof(suffix));

	auto_free char *store_path = home_path("providers");
	auto_free char *stage = home_path("providers/.staging/%s-%s", id, suffix);
	auto_free char *stage_data = xformat("%s/data", stage);
	auto_free char *installed = home_path("providers/%s/", id);
	auto_free char *source = xformat("%s/", root);
	if (has_prefix(source, installed))
		return error_set(err, ABX_INSTALL, "%s is inside the folder that this would replace", root);

	int status = fill_stage(stage, receipt, root, paths, err);
	auto_fd int store = open(store_path, O_PATH | O_CLOEXEC);
	if (status == 0 && (status = lock_store(store, err)) == 0) {
		if (interrupt_check(err) < 0 || store_check_id(id, replace, err) < 0 ||
		    swap_in(store, stage, id, err) < 0)
			status = -1;
		unlinkat(store, LOCK_NAME, 0);
	}
	/* Whatever went wrong, a provider's state is never deleted. */
	if (access(stage_data, F_OK) < 0)
		tree_remove(AT_FDCWD, stage);
	return status;
}
