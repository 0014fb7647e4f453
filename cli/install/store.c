#include "cli/install/store.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "cli/interrupt.h"
#include "engine/home.h"
#include "engine/store/catalog.h"
#include "engine/store/integrity.h"
#include "epp/text.h"
#include "epp/tree.h"

#define LOCK_NAME ".lock"
#define LOCK_DRAFT ".staging/lock"
#define LOCK_WAIT_MS 10000
#define LOCK_POLL_MS 50
#define LOCK_STALE_S 300
#define STAGE_PREFIX "abx-" /* no id starts so, and the other tools name their stages by ids */
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

#define auto_locked __attribute__((cleanup(unlock_store)))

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
	if (manifest_is_builtin(id))
		error_set(err, ABX_CONFLICT, "%s is the id of a built-in provider", id);
	else if (store_is_reserved(id))
		error_set(err, ABX_MANIFEST, "the id %s is reserved", id);
	else
		return replace || !catalog_has(id) ? 0 : error_set(err, ABX_CONFLICT, "%s is already installed", id);
	return error_suggest(err, "Give the provider another id in its " MANIFEST_NAME ".");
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

/* The other abx tools know only one kind of lock: a file that exists.  Ours never exists without its pid. */
static int
try_lock(int store)
{
	auto_free char *pid = xformat("%d", getpid());

	/* The kernel's lock keeps two of us from both taking over a stale file. */
	if (flock(store, LOCK_EX | LOCK_NB) < 0)
		return -1;
	if (lock_is_stale(store))
		unlinkat(store, LOCK_NAME, 0);
	unlinkat(store, LOCK_DRAFT, 0);
	if (write_file_at(store, LOCK_DRAFT, O_CREAT | O_EXCL, 0600, pid) < 0 ||
	    linkat(store, LOCK_DRAFT, store, LOCK_NAME, 0) < 0)
		return -1;
	return unlinkat(store, LOCK_DRAFT, 0);
}

static void
unlock_store(int *store)
{
	if (*store >= 0)
		unlinkat(*store, LOCK_NAME, 0);
	close_at(store);
}

/* If the provider's data is the symlink that exchange leaves for a moment, trade it for the folder that it names. */
static int
bring_data_home(int store, const char *id, struct abx_error *err)
{
	auto_free char *data = xformat("%s/data", id);
	char target[PATH_MAX] = "";

	if (readlinkat(store, data, target, sizeof(target) - 1) < 0 || !has_prefix(target, "../.staging/" STAGE_PREFIX))
		return 0;
	if (renameat2(store, target + strlen("../"), store, data, RENAME_EXCHANGE) == 0 ||
	    (errno == ENOENT && unlinkat(store, data, 0) == 0))
		return 0;
	return error_errno(err, ABX_INSTALL, "cannot move the data of %s back from %s", id, target);
}

/* Finish what a killed abx has left half done, and delete its stage. */
static int
recover(int store, struct abx_error *err)
{
	auto_fd int staging = openat(store, ".staging", FOLDER_FLAGS);
	auto_strv struct strv ids = { 0 }, stages = { 0 };

	if (strv_list_folder(&ids, store, ".") < 0 || strv_list_folder(&stages, staging, ".") < 0)
		return error_errno(err, ABX_INSTALL, "cannot read the providers' folder");
	for (size_t i = 0; i < ids.count; i++)
		if (bring_data_home(store, ids.items[i], err) < 0)
			return -1;
	for (size_t i = 0; i < stages.count; i++) {
		auto_fd int stage = openat(staging, stages.items[i], FOLDER_FLAGS);

		if (has_prefix(stages.items[i], STAGE_PREFIX) && flock(stage, LOCK_EX | LOCK_NB) == 0)
			tree_remove(staging, stages.items[i]);
	}
	return 0;
}

/* The store's folder, in good order and ours alone. */
static int
lock_store(struct abx_error *err)
{
	auto_free char *path = home_path("providers"), *staging = home_path("providers/.staging");
	auto_fd int store = tree_make(AT_FDCWD, staging, 0700) < 0 ? -1 : open(path, FOLDER_FLAGS);
	int64_t deadline = monotonic_ms() + LOCK_WAIT_MS;

	if (store < 0)
		return error_errno(err, ABX_INSTALL, "cannot make %s", staging);
	while (try_lock(store) < 0) {
		if (errno != EEXIST && errno != EWOULDBLOCK)
			return error_errno(err, ABX_INSTALL, "cannot lock %s", path);
		if (interrupt_wait(LOCK_POLL_MS) || monotonic_ms() > deadline) {
			error_set(err, ABX_INSTALL, "another installation is under way");
			return error_suggest(err, "If none is, remove %s/" LOCK_NAME ".", path);
		}
	}
	if (recover(store, err) < 0)
		unlock_store(&store);
	return take_fd(&store);
}

int
stage_open(struct stage *stage, struct abx_error *err)
{
	auto_locked int store = lock_store(err);

	if (store < 0)
		return -1;
	random_name(stpcpy(stage->name, STAGE_PREFIX), sizeof(stage->name) - strlen(STAGE_PREFIX));
	stage->path = home_path("providers/.staging/%s", stage->name);
	stage->tree = xformat("%s/tree", stage->path);
	if (tree_make(AT_FDCWD, stage->tree, 0700) < 0 || (stage->lock = open(stage->path, FOLDER_FLAGS)) < 0 ||
	    flock(stage->lock, LOCK_EX) < 0)
		return error_errno(err, ABX_INSTALL, "cannot make %s", stage->path);
	return 0;
}

void
stage_release(struct stage *stage)
{
	if (stage->path != NULL && !stage->holds_data)
		tree_remove(AT_FDCWD, stage->path);
	close_at(&stage->lock);
	free(stage->path);
	free(stage->tree);
}

/*
 * Trade the stage's tree for the provider's, but for data/.  The new tree arrives with a symlink to where the old
 * one's data is going, so that ID/data names the provider's state at every moment, and a kill loses nothing.
 */
static int
exchange(int store, struct stage *stage, const char *id, struct abx_error *err)
{
	auto_free char *data = xformat("%s/data", id), *staged_data = xformat("%s/data", stage->tree);
	auto_free char *target = xformat("../.staging/%s/tree/data", stage->name);

	if (tree_make(store, data, 0700) < 0 || (unlink(staged_data) < 0 && errno != ENOENT) ||
	    symlink(target, staged_data) < 0 || renameat2(AT_FDCWD, stage->tree, store, id, RENAME_EXCHANGE) < 0)
		return error_errno(err, ABX_INSTALL, "cannot replace %s", id);
	stage->holds_data = bring_data_home(store, id, err) < 0;
	return stage->holds_data ? -1 : 0;
}

/* Each of these removes only an empty folder. */
static void
prune(int store, const char *id)
{
	auto_free char *data = xformat("%s/data", id);

	unlinkat(store, data, AT_REMOVEDIR);
	unlinkat(store, id, AT_REMOVEDIR);
}

static int
move_out(int store, struct stage *stage, const char *id, struct abx_error *err)
{
	return renameat(store, id, AT_FDCWD, stage->tree) == 0 ? 0
							       : error_errno(err, ABX_INSTALL, "cannot remove %s", id);
}

int
store_install(struct stage *stage, const char *id, bool replace, store_check_fn *check, struct abx_error *err)
{
	auto_locked int store = lock_store(err);
	struct abx_error undo;

	if (store < 0 || interrupt_check(err) < 0 || store_check_id(id, replace, err) < 0)
		return -1;

	bool is_new = faccessat(store, id, F_OK, AT_SYMLINK_NOFOLLOW) < 0;
	if (is_new && renameat(AT_FDCWD, stage->tree, store, id) < 0)
		return error_errno(err, ABX_INSTALL, "cannot add %s", id);
	if (!is_new && exchange(store, stage, id, err) < 0)
		return -1;
	if (check == NULL || check(id, err) == 0)
		return 0;
	if ((is_new ? move_out : exchange)(store, stage, id, &undo) < 0)
		return error_recode(err, ABX_INSTALL, "%s stays installed (%s), but does not start", id, undo.msg);
	return error_recode(err, ABX_INSTALL, "%s does not start, so nothing was changed", id);
}

int
store_remove(const char *id, bool with_data, struct abx_error *err)
{
	auto_stage struct stage empty = STAGE_NONE;
	auto_locked int store = stage_open(&empty, err) < 0 ? -1 : lock_store(err);

	if (store < 0 || (with_data ? move_out : exchange)(store, &empty, id, err) < 0)
		return -1;
	prune(store, id);
	integrity_forget(id);
	return 0;
}
