/* How the user and group ids inside a sandbox, or a layer, map to the host's. */
#pragma once

#include "epp/js.h"

#define IDS_COUNT 65536
#define IDS_NONE (-1)

/*
 * own is the id inside that is the caller's own, and the others follow from the bases:
 *
 *     abx runs as root      own is IDS_NONE, and N is base + N
 *     with /etc/subuid      own is 0, and N is base + N - 1
 *     otherwise             the bases are 0, and there is no other id
 */
struct ids {
	int64_t own, uid_base, gid_base;
};

json_object *ids_to_json(const struct ids *ids);
int ids_from_json(json_object *object, struct ids *ret_ids, struct abx_error *err);

/* The ranges that this host grants the caller. */
int ids_find_granted(struct ids *ret_ids, struct abx_error *err);

/* Write the maps of a process that has just made a user namespace. */
int ids_map(const struct ids *ids, pid_t pid, struct abx_error *err);

/* The id inside that sets things up: root, if there is one. */
static inline uid_t
ids_admin(const struct ids *ids)
{
	return ids->own > 0 ? (uid_t)ids->own : 0;
}

/* Hand a folder of the caller's to that id inside, unless it is the caller's own anyway. */
int ids_give(const struct ids *ids, int dir, uid_t id);

int ids_become(uid_t id, struct abx_error *err);

/* fork(2), with the child as the admin of a new user namespace.  The caller must have one thread. */
pid_t ids_fork(const struct ids *ids, struct abx_error *err);
