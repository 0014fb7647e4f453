/* A sandbox's file system. */
#pragma once

#include "plugins/local/cgroup.h"
#include "plugins/local/overlay.h"

/*
 * In new user, mount and PID namespaces, as the root's owner: make the working directory, an empty folder on disk, the
 * writable part of the root.  With no image, the host's programs are mounted in it.  Nothing else of the host stays.
 */
int rootfs_enter(
    const struct spec *spec, const struct cgroups *cgroups, const struct overlay *overlay, struct abx_error *err);
