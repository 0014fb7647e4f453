/* Images: finding them, and getting those that the daemon lacks. */
#pragma once

#include "plugins/docker/daemon.h"

/* Checkpoints and built templates.  No registry is ever asked for a name that starts so. */
#define IMAGE_OWN_PREFIX "localhost/abx-"

int image_configure(json_object *config, struct abx_error *err);

/* The image's name: "base" stands for the option base_image. */
const char *image_of_template(const char *template);

/* The daemon's description of an image.  If there is none, the error is ABX_NO_TEMPLATE. */
json_object *image_inspect(const char *name, struct epp_call *call, struct abx_error *err);
json_object *image_inspect_or_pull(const char *name, struct epp_call *call, struct abx_error *err);

/* Build an image called name from the call's input, a tar stream.  labels is borrowed. */
int image_build(const char *name, const char *dockerfile, json_object *labels, const char *network_mode,
    struct epp_call *call, struct abx_error *err);
