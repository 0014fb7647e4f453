/* Editing JSON as editors save it, with comments and trailing commas.  Every byte outside the edit stays as it is. */
#pragma once

#include "epp/js.h"

/*
 * Set the member at a NULL-ended path of keys, making the objects on the way, in the text's own indentation and line
 * ends.  Text without a value counts as {}.  Errors are ABX_CONFIG, name the line, and leave the text alone.
 */
int jsonc_set(struct buf *text, const char *const *path, json_object *value, struct abx_error *err);
