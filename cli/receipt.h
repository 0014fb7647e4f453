/* The record of what was installed and agreed to, in the form that the Node.js and Python tools share. */
#pragma once

#include "engine/manifest.h"

/* For the provider in the folder root.  Unless it is a link, this reads all its files. */
json_object *receipt_new(const struct manifest *manifest, const char *root, bool link, struct abx_error *err);

/* What the user is asked to agree to, as titles and text. */
json_object *receipt_facts(json_object *receipt, const struct manifest *manifest);
