/* The programs that lie beside this one.  Each takes its requests on stdin, as a link. */
#pragma once

#include "plugins/guest/link.h"

#define SIBLING_KEEPER "abx-keeper"
#define SIBLING_LAYER "abx-layer"

/*
 * Where abx-nursery listens in the data folder, on a socket with the program's name, leave the starting to that.  The
 * program then runs in the nursery's service, and not under the restrictions of the engine's.
 */
void sibling_prefer_nursery(const char *data_dir);

/*
 * On socket, or on a new link whose other end is returned; -1 with errno set on failure.  A keeper gets a session of
 * its own, and so outlives the provider's process group.
 */
int sibling_spawn(const char *name, int socket);
int sibling_start(const char *name);
int sibling_start_layer(struct link *link, struct abx_error *err);

/* Hang up, and wait until the program has cleaned up and gone. */
void sibling_finish(struct link *link);

/* One call to abx-layer.  params is consumed. */
json_object *sibling_call_layer(const char *method, json_object *params, int cancel_fd, struct abx_error *err);

/* tree_remove, also of files that belong to a sandbox's other ids. */
int sibling_remove_tree(int dir, const char *path);
