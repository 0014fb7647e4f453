/* Checkpoints.  Each is a snapshot that is named by its tag. */
#pragma once

#include "epp/plugin.h"

epp_method_fn snapshots_create, snapshots_list, snapshots_delete;
