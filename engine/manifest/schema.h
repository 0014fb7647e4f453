/* JSON Schema draft 7 without references, patterns and formats.  Errors are ABX_BAD_VALUE, and start with name. */
#pragma once

#include "epp/js.h"

/* Whether schema uses only known keywords, each with an argument of the right kind. */
int schema_check(json_object *schema, const char *name, struct abx_error *err);

/*
 * Whether value fits a schema that has passed schema_check.  The error names the place, as in "input.disks[2].size
 * must be at least 1", in the schema's words alone.  The work allowed is in proportion to size_max, the
 * limit on the value's size as JSON; a pair that needs more is refused.
 */
int schema_validate(json_object *schema, json_object *value, const char *name, size_t size_max, struct abx_error *err);
