/* A root that is copy-on-write over a template's or checkpoint's layers. */
#pragma once

#include "plugins/local/spec.h"

#define OVERLAY_WORK "work" /* beside the writable root */

struct overlay {
	int work, lowers[2];
	size_t count; /* 0 for a sandbox that has no layers */
};

/* In the new mount namespace, in the writable root, and before the change of user closes the way to these folders. */
int overlay_open(struct overlay *overlay, const struct spec *spec, struct abx_error *err);

/* Returns the mount, not yet attached. */
int overlay_mount(const struct overlay *overlay, struct abx_error *err);
