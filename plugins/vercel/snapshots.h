/* Pauses and checkpoints.  Both are snapshots, which end the session; only a pause's has an expiry. */
#pragma once

#include "epp/plugin.h"

epp_method_fn snapshots_pause, snapshots_resume, snapshots_create, snapshots_list, snapshots_delete;

/* Delete the snapshot that an earlier pause has left to this sandbox, if there is one. */
void snapshots_drop_pause(json_object *sandbox);
