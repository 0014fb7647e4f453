/* The provider's methods for templates, checkpoints and pruning. */
#pragma once

#include "epp/plugin.h"
#include "plugins/guest/link.h"

epp_method_fn snapshots_import, snapshots_list, snapshots_delete, snapshots_prune;

/* held is a keeper's answer to "hold", and the sandbox stands still for as long as that link is open. */
int snapshots_checkpoint(struct epp_call *call, json_object *held, struct link *keeper, struct abx_error *err);

/* Free the layers that only sandboxes which have ended were keeping.  If thorough, also look for a crash's leavings. */
void snapshots_tidy(bool thorough);
