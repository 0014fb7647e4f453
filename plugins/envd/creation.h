/* Making a sandbox, in the dialect of control.h. */
#pragma once

#include "epp/plugin.h"

epp_method_fn creation_run;

/* The EPP record of a sandbox that the server has just made for these params. */
json_object *creation_adopt(json_object *made, json_object *params, struct abx_error *err);
