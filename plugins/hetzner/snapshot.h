/*
 * A checkpoint is a snapshot of the server's disk, taken just after local has made a checkpoint on it.  Its ref is the
 * tag, which is in a label, and its description is local's ref.
 */
#pragma once

#include "epp/plugin.h"

epp_method_fn snapshot_create, snapshot_list, snapshot_delete;

/* The image, or ABX_NO_TEMPLATE. */
json_object *snapshot_find(const char *ref, struct epp_call *call, struct abx_error *err);

/* Free the room that local's checkpoint takes on a server. */
void snapshot_release(const char *id, const char *inner_ref);
