/* Checkpoints and built templates.  Each is an image with this abx home's label, and its name is its ref. */
#pragma once

#include "epp/plugin.h"

epp_method_fn snapshot_commit;                /* "checkpoint.create" */
epp_method_fn snapshot_build;                 /* "template.build" */
epp_method_fn snapshot_list, snapshot_delete; /* of either kind, by the method's name */

/* Remove those that were deleted while in use and no longer are, and append their names. */
int snapshot_collect(bool dry_run, json_object *names, struct abx_error *err);
void snapshot_tidy(void); /* the same, where a failure can wait */

/* As image_inspect, for a checkpoint's ref. */
json_object *snapshot_inspect_checkpoint(const char *ref, struct epp_call *call, struct abx_error *err);
