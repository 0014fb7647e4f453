/*
 * The guest gets into containers as a volume that all of them mount read-only.  So it is copied once, no checkpoint
 * holds it, and no workload can replace it.  The volume is named after the guest's digest.
 */
#pragma once

#include "plugins/docker/daemon.h"

#define VOLUME_FOLDER "/.abx"
#define VOLUME_PROGRAM "abx-guest"
#define VOLUME_GUEST VOLUME_FOLDER "/" VOLUME_PROGRAM
#define VOLUME_NAME_PREFIX "abx-guest-"

int volume_configure(json_object *config, struct abx_error *err);
const char *volume_name(void);

/* As guest_binary_check. */
int volume_check_architecture(const char *arch, const char *what, struct abx_error *err);

/* For HostConfig.Mounts.  The daemon makes the volume, empty, if there is none. */
json_object *volume_mounts(const char *folder, bool read_only);

/* See that the container, which need not have started, finds the guest.  image is its image. */
int volume_fill(const char *container, const char *image, struct epp_call *call, struct abx_error *err);
