#include "plugins/local/state.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "epp/buf.h"
#include "epp/tree.h"
#include "plugins/local/sibling.h"

#define NOTE_KEPT_S 86400
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

static int
open_folder(const char *data_dir, const char *name, struct abx_error *err)
{
	auto_free char *path = xformat("%s/%s", data_dir, name);
	int fd = open(path, FOLDER_FLAGS);

	if (fd < 0 && tree_make(AT_FDCWD, path, 0700) == 0)
		fd = open(path, FOLDER_FLAGS);
	return fd < 0 ? error_errno(err, ABX_PROVIDER, "cannot open %s", path) : fd;
}

int
state_open(struct state *state, const char *data_dir, struct abx_error *err)
{
	if ((state->sandboxes = open_folder(data_dir, "sandboxes", err)) < 0)
		return -1;
	return (state->ended = open_folder(data_dir, "ended", err)) < 0 ? -1 : 0;
}

int
state_renew(const struct state *state, const char *data_dir, struct abx_error *err)
{
	struct state fresh = { -1, -1 };
	struct stat st;

	if (fstat(state->sandboxes, &st) == 0 && st.st_nlink > 0)
		return 0;

	int status = state_open(&fresh, data_dir, err);
	if (status == 0) {
		dup3(fresh.sandboxes, state->sandboxes, O_CLOEXEC);
		dup3(fresh.ended, state->ended, O_CLOEXEC);
	}
	close_at(&fresh.sandboxes);
	close_at(&fresh.ended);
	return status;
}

bool
state_id_valid(const char *id)
{
	return strlen(id) == STATE_ID_LENGTH && strspn(id, "abcdefghijklmnopqrstuvwxyz0123456789") == STATE_ID_LENGTH;
}

int
state_create(const struct state *state, char id[STATE_ID_LENGTH + 1], struct abx_error *err)
{
	for (;;) {
		random_name(id, STATE_ID_LENGTH + 1);
		if (mkdirat(state->sandboxes, id, 0700) < 0)
			return error_errno(err, ABX_CREATION, "cannot make the sandbox's folder");

		/* Until it is locked, the folder looks abandoned, and a sweep may take it. */
		auto_fd int dir = openat(state->sandboxes, id, FOLDER_FLAGS);
		if ((dir < 0 || flock(dir, LOCK_EX) < 0) && errno != ENOENT)
			return error_errno(err, ABX_CREATION, "cannot lock the sandbox's folder");
		if (dir >= 0 && faccessat(state->sandboxes, id, F_OK, 0) == 0)
			return take_fd(&dir);
	}
}

/* Remove what the symlink name stands for, if it is one of those that point out of the sandbox's folder. */
static int
remove_linked(int dir, const char *name)
{
	bool is_cgroup = has_prefix(name, STATE_CGROUP_PREFIX);
	char target[PATH_MAX] = "";

	if (!is_cgroup && !streq(name, STATE_STORAGE_LINK))
		return 0;
	if (readlinkat(dir, name, target, sizeof(target) - 1) < 0)
		return -1;
	return (is_cgroup ? rmdir(target) : sibling_remove_tree(AT_FDCWD, target)) < 0 && errno != ENOENT ? -1 : 0;
}

int
state_remove(const struct state *state, const char *id, int dir, struct abx_error *err)
{
	auto_strv struct strv names = { 0 };
	int status = strv_list_folder(&names, dir, ".");

	/* After a failure the links stay, so that a later sweep can try again. */
	for (size_t i = 0; status == 0 && i < names.count; i++)
		status = remove_linked(dir, names.items[i]);
	if (status < 0 || sibling_remove_tree(state->sandboxes, id) < 0)
		return error_errno(
		    err, ABX_PROVIDER, "the sandbox %s has ended, but its storage could not be removed", id);
	return 0;
}

void
state_reclaim(const struct state *state, const char *id)
{
	auto_fd int dir = openat(state->sandboxes, id, FOLDER_FLAGS);
	struct abx_error left_for_later;

	if (dir < 0 || flock(dir, LOCK_EX | LOCK_NB) < 0)
		return;
	if (unlinkat(dir, STATE_KEEPER_SOCKET, 0) == 0)
		state_note_end(state, id, "ended when its keeper was killed or the machine restarted");
	state_remove(state, id, dir, &left_for_later);
}

void
state_sweep(const struct state *state)
{
	auto_strv struct strv ids = { 0 };
	auto_strv struct strv notes = { 0 };
	struct stat st;

	strv_list_folder(&ids, state->sandboxes, ".");
	for (size_t i = 0; i < ids.count; i++)
		if (state_id_valid(ids.items[i]))
			state_reclaim(state, ids.items[i]);
	strv_list_folder(&notes, state->ended, ".");
	for (size_t i = 0; i < notes.count; i++)
		if (fstatat(state->ended, notes.items[i], &st, 0) == 0 && wall_ms() / 1000 - st.st_mtime > NOTE_KEPT_S)
			unlinkat(state->ended, notes.items[i], 0);
}

void
state_note_end(const struct state *state, const char *id, const char *reason)
{
	draft_write(state->ended, id, 0600, reason);
}

int
state_not_found(const struct state *state, const char *id, struct abx_error *err)
{
	auto_free char *reason = state_id_valid(id) ? read_file_at(state->ended, id, KIB, NULL) : NULL;

	error_set(err, ABX_NO_SANDBOX, "the sandbox %.80s %s", id, reason != NULL ? reason : "does not exist");
	if (reason != NULL && has_prefix(reason, "expired"))
		error_suggest(err, "Create a new one with a longer timeout, or renew the timeout while you use it.");
	return -1;
}
