/* What a sandbox's Pod (pod.h) is to be like. */
#pragma once

#include "plugins/guest/binary.h"
#include "plugins/kubernetes/pod.h"

/* params are those of "sandbox.create".  The Pod has a new name. */
json_object *design_pod(
    struct cluster *cluster, json_object *params, const struct guest_binary *guest, struct abx_error *err);

/* Unless the network is unrestricted, the helper asks for CAP_NET_ADMIN, to fence the Pod in (fence.h). */
bool design_can_fence(json_object *pod);
void design_without_fence(json_object *pod);
