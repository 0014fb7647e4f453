/* The namespaces of a sandbox, with the guest as their first process. */
#pragma once

#include "plugins/local/cgroup.h"

/*
 * Start the guest on listener, with the empty folder root as its root; return its pid once it runs.  It dies
 * with the caller, which must have one thread.  No step is optional: a sandbox is isolated or it is not made.
 */
pid_t jail_start(const struct spec *spec, const struct cgroups *cgroups, int root, int listener, struct abx_error *err);
