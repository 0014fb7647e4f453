/* What is taken from a build context, which is a tar archive in a file: the Dockerfile, and each COPY's files. */
#pragma once

#include "epp/js.h"

char *layer_read_file(int context, const char *path, struct abx_error *err);

/* A compressed archive for one COPY, made so that E2B's copying of source has the effect that Docker's would. */
struct layer {
	int fd; /* the caller's empty file, which is filled */
	char hash[65];
	char *source; /* the caller frees it */
};

int layer_make(struct layer *layer, int context, json_object *patterns, const char *destination, struct abx_error *err);
