/* "sandbox.create": from nothing to a guest that is set up, or back to nothing. */
#pragma once

#include "plugins/kubernetes/pod.h"

int create_configure(struct abx_error *err);

epp_method_fn create_sandbox;

/* Ask the cluster whether it would admit a sandbox's Pod. */
int create_rehearse(struct cluster *cluster, struct abx_error *err);
