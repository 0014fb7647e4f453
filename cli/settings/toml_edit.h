/* Changing one key in the text of a TOML file, which a parser could only print anew, without its comments. */
#pragma once

#include "epp/js.h"

/* What a path of bare keys, such as "core.provider", leads to in a parsed file; or NULL. */
json_object *toml_find(json_object *tree, const char *path);

/*
 * Append text, which is valid TOML, with path set to a scalar; with NULL, remove that key or table.  False if
 * the file's form does not allow it: the key is in an inline table, or its table is something else.
 */
bool toml_edit(struct buf *out, const char *text, const char *path, json_object *value, const char *line_end);
