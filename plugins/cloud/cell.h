/* What a Jupyter kernel says of a cell, as the result of code.run. */
#pragma once

#include "epp/plugin.h"

/* The last expression's value, cut to the limit. */
void cell_keep_value(json_object *result, struct js_bytes text);

/* Write it to stderr, and set the exit code.  Any of the three may be NULL. */
int cell_report_exception(
    struct epp_call *call, const char *name, const char *value, const char *traceback, struct abx_error *err);
