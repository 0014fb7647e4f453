/* YAML, and so JSON too, as a JSON tree. */
#pragma once

#include "epp/js.h"

/*
 * The first document, which must be a mapping or empty.  Every scalar but null becomes a string, so read the tree with
 * js_read_text.  The error is ABX_CONFIG, and quotes nothing of the text.
 */
json_object *yaml_to_json(const char *text, size_t len, struct abx_error *err);
