/* Volumes in a sandbox.  A path that the service would refuse, or in which one mount hides another, is ABX_CONFIG. */
#pragma once

#include "epp/js.h"

/* Add a create's volume_mounts to its body. */
int mounts_add_to_create(json_object *params, json_object *body, struct abx_error *err);

/* For the input of sandbox.mounts.append. */
int mounts_check_appended(json_object *input, struct abx_error *err);
