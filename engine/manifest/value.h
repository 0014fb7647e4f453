/* JSON values as JSON Schema sees them: 1 and 1.0 are the same number, and the order of members means nothing. */
#pragma once

#include "epp/js.h"

bool value_is_integer(json_object *value);

/* These take the work that they do from *effort, in units of a few nanoseconds, and stop early once it is negative. */
bool value_equal(json_object *a, json_object *b, int64_t *effort);
bool value_has_duplicates(json_object *array, int64_t *effort);

/*
 * What any descriptor, input or result must keep to, so that clients in every language read it alike.  The root
 * is at depth 0.  The error is ABX_BAD_VALUE, starts with name, and quotes nothing.
 */
int value_check_limits(json_object *value, const char *name, size_t size_max, int depth_max, struct abx_error *err);
