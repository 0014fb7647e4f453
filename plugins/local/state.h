/*
 * What the local provider keeps on disk, under its data folder:
 *
 *     sandboxes/ID/          locked by the sandbox's keeper for as long as the sandbox lives
 *         keeper, guest      sockets; there is no keeper socket until the sandbox is claimed
 *         root/, work/       the writable root, and its overlay's work folder if it has layers; or
 *         storage            a symlink to a folder elsewhere that holds those
 *         cgroup-NAME        symlinks to the sandbox's cgroups
 *     abx-keeper, abx-layer  the sockets of abx-nursery, if one runs
 *     ended/ID               why a sandbox ended by itself, kept for a day
 *
 * None of it outlives its sandbox, so the only version that matters is the link's.
 */
#pragma once

#include "epp/error.h"

#define STATE_ID_LENGTH 20
#define STATE_KEEPER_SOCKET "keeper"
#define STATE_GUEST_SOCKET "guest"
#define STATE_STORAGE_LINK "storage"
#define STATE_CGROUP_PREFIX "cgroup-"

struct state {
	int sandboxes, ended;
};

int state_open(struct state *state, const char *data_dir, struct abx_error *err);

/* Make the folders again if someone has deleted them.  The descriptors keep their numbers. */
int state_renew(const struct state *state, const char *data_dir, struct abx_error *err);

bool state_id_valid(const char *id);

/* Make a sandbox's folder under a new id, and return it locked. */
int state_create(const struct state *state, char id[STATE_ID_LENGTH + 1], struct abx_error *err);

/* Remove all of a sandbox whose processes have ended.  The caller holds the lock on dir. */
int state_remove(const struct state *state, const char *id, int dir, struct abx_error *err);

/* The same, if its keeper has died without doing so; or for all such, along with old notes. */
void state_reclaim(const struct state *state, const char *id);
void state_sweep(const struct state *state);

/* reason follows "the sandbox ID". */
void state_note_end(const struct state *state, const char *id, const char *reason);

/* Fill err for a sandbox that is not there, with the reason if one was noted. */
int state_not_found(const struct state *state, const char *id, struct abx_error *err);
