/* Management commands as a manifest declares them, and what may go into and come out of one.  See doc/commands.md. */
#pragma once

#include "engine/manifest/section.h"

/* Check the table [commands], which may be NULL, and set manifest->descriptors. */
int descriptor_read_all(struct section *section, struct abx_error *err);

/* Lent from the manifest.  The error is ABX_UNSUPPORTED. */
json_object *descriptor_find(const struct manifest *manifest, const char *id, struct abx_error *err);

bool descriptor_needs_confirmation(json_object *descriptor);

/* The errors are ABX_CONFIG and ABX_PROTOCOL, and quote nothing of the value. */
int descriptor_check_input(json_object *descriptor, json_object *input, struct abx_error *err);
int descriptor_check_result(json_object *descriptor, json_object *result, struct abx_error *err);
