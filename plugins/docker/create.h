/* Making a sandbox. */
#pragma once

#include "epp/plugin.h"

/* How long a container may take to become a sandbox.  If it never does, it ends by itself. */
#define CREATE_GRACE_S 600

int create_configure(json_object *config, struct abx_error *err);

epp_method_fn create_sandbox;
