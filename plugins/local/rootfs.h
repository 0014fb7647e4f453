/* The file system of the template "base". */
#pragma once

#include "plugins/local/cgroup.h"

/*
 * In new user, mount and PID namespaces, as the sandbox's user: fill the working directory, an empty folder on
 * disk, and make it the root.  Nothing else of the host stays mounted.
 */
int rootfs_enter(const struct spec *spec, const struct cgroups *cgroups, struct abx_error *err);
