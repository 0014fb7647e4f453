/* Checkpoints.  To these servers a snapshot is one more template: it is booted and deleted as one. */
#pragma once

#include "plugins/envd/control.h"

epp_method_fn snapshots_create, snapshots_list, snapshots_delete;

/* clang-format off */
#define SNAPSHOT_METHODS \
	{ "checkpoint.create", .run = snapshots_create }, { "checkpoint.list", .run = snapshots_list }, \
	{ "checkpoint.delete", .run = snapshots_delete }
/* clang-format on */

#define SNAPSHOTS_LIMIT_MS (55 * 60 * 1000) /* for a snapshot or a build; the engine waits an hour */
