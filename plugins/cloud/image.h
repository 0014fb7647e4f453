/* template.build for a backend that boots images from a registry: Docker on this machine builds and pushes one. */
#pragma once

#include "epp/plugin.h"

/* Gives REPOSITORY:TAG.  repository is the option image_repository, or NULL if that is not set. */
char *cloud_image_publish(const char *repository, struct epp_call *call, struct abx_error *err);
