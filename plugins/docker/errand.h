/* A short-lived container that is no sandbox.  It borrows an image's file system, and runs nothing but the guest. */
#pragma once

#include "epp/js.h"

#define LABEL_ERRAND "abx.errand"

struct errand {
	bool writes_volume;
	char *id, *folder; /* the container, and where it has the guest's volume */
};

#define auto_errand __attribute__((cleanup(errand_remove)))

/* It does not start yet, and has no capability but those that host_config adds. */
int errand_create(
    struct errand *errand, const char *image, const char *const *args, json_object *host_config, struct abx_error *err);
void errand_remove(struct errand *errand);
