/*
 * The option "network" for a Pod that cannot fence itself in, as a NetworkPolicy that belongs to the Pod and goes with
 * it.  A cluster accepts a policy whether or not anything enforces it, so each Pod has to show that its own does, while
 * only the helper runs: its node and the API server must answer before the policy closes everything, and not after.
 * Only then is what was asked for opened.
 */
#pragma once

#include "plugins/kubernetes/pod.h"

/* ABX_UNSUPPORTED if the cluster cannot be shown to enforce it.  The guest must have been copied in. */
int policy_impose(struct cluster *cluster, json_object *pod, struct abx_error *err);
