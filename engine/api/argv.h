/* From a command line to an argv, by the rules that abx-engine/1 clients expect. */
#pragma once

#include "epp/js.h"

/*
 * An array of at least one string.  A line with a shell operator, or any line if shell is true, becomes
 * sh -c LINE; another is split into words, with quotes honoured and nothing expanded.
 */
json_object *argv_from_line(const char *line, bool shell, struct abx_error *err);
