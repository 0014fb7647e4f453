/* Following a new Pod until it runs, or until it is clear why it does not. */
#pragma once

#include "plugins/kubernetes/pod.h"

/*
 * Wait until the container runs, at most to deadline_ms, and keep *pod up to date.  An error has the cluster's reason.
 *
 * A kubelet looks at its containers once a second, so the status lags.  knock, unless it is NULL, is a harmless program
 * that is tried in the container meanwhile.  If it runs, *pod has its node's addresses, but may say no more than that.
 */
int progress_await(struct cluster *cluster, json_object **pod, const char *container, const char *const *knock,
    int64_t deadline_ms, struct abx_error *err);
