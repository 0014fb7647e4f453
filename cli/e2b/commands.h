/* Following a command's output to its end. */
#pragma once

#include "cli/e2b/launched.h"

int commands_start(struct call *call, const struct launch *launch, struct abx_error *err);

/* From where the last reader left off. */
int commands_connect(struct call *call, json_object *note, struct abx_error *err);
