/* Checkpoints.  A ref is the snapshot's id, a colon and its name, which is the tag, "_" and the sandbox's shape. */
#pragma once

#include "plugins/opensandbox/sandbox.h"

char *snapshot_id(const char *ref);

/* Leaves shape alone if the ref has none. */
void snapshot_read_shape(const char *ref, struct sandbox_shape *shape);

epp_method_fn snapshot_create, snapshot_list, snapshot_delete;
