/* The options "network" and "allow".  A daemon knows only all or nothing, so what lies between is the guest's fence. */
#pragma once

#include "epp/plugin.h"

int network_configure(json_object *config, struct abx_error *err);

/* For HostConfig.NetworkMode. */
const char *network_mode(void);

/* The same for a build, whose containers cannot be fenced: NULL if they would have to be. */
const char *network_mode_for_build(struct abx_error *err);

/* Fence a container that has started and has run no command, if the options ask for it.  image is its image. */
int network_fence(const char *container, const char *image, struct abx_error *err);
