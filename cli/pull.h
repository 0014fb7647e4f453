/* Fetching a container image with skopeo. */
#pragma once

#include "epp/error.h"

/* Returns the image as an open `docker save` file, which every provider that imports can read. */
int pull_image(const char *image, bool insecure, struct abx_error *err);
