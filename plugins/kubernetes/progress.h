/* Following a new Pod until it runs, or until it is clear why it does not. */
#pragma once

#include "plugins/kubernetes/pod.h"

/* Wait until the container runs, at most to deadline_ms, and keep *pod up to date.  An error has the cluster's reason.
 */
int progress_await(
    struct cluster *cluster, json_object **pod, const char *container, int64_t deadline_ms, struct abx_error *err);
