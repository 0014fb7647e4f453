/* The record of what was installed and agreed to, in the form that the Node.js and Python tools share. */
#pragma once

#include "engine/manifest/manifest.h"

/* For the provider in the folder root, fetched from source.  Unless that is a link, this reads all its files. */
json_object *receipt_new(const struct manifest *manifest, const char *root, json_object *source, struct abx_error *err);

int receipt_write(json_object *receipt, const char *folder, struct abx_error *err);
